"""What a config may say of a GEMM. Every command reads this, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from pipeline.config.operations import OperationKeys, TypeName

Activation = Literal["none", "relu", "gelu", "gelu_tanh", "silu"]


@dataclass(frozen=True, kw_only=True)
class Operands:
    """`verify.gemm`: the tensors of a user's own GEMM."""

    a: str
    b: str
    d: str
    c: str | None = None
    e: str | None = None
    bias: str | None = None
    a_scale: str | None = None
    b_scale: str | None = None
    offsets: str | None = None
    activation: Activation = "none"
    gated: bool = False
    math: Literal["simt", "tensor_op"] | None = None  # None: as the input type suggests


KEYS = OperationKeys(
    target="pipeline.operations.gemm.operation:Gemm",
    noun="GEMM",
    builtins=(
        "gemm",
        "gemm_simt",
        "gemm_sliced_k",
        "gemm_multistage",
        "gemm_hopper",
        "gemm_sparse",
        "gemm_grouped",
        "gemv",
        "cublas",
    ),
    problem={
        **dict.fromkeys(("m", "n", "k"), int),
        **dict.fromkeys(("alpha", "beta"), float),
        "batch": int,
        "accumulator": TypeName,
        "operator": Literal["multiply", "xor", "and"] | None,
        "fast_accumulation": bool,
        "with_bias": bool,
        "activation": Activation,
        "gated": bool,
        "scaling": Literal["none", "tensor", "row", "block"],
        "groups": int,
    },
    sizes_needed=("m", "n", "k"),
    tensors=("A", "B", "C", "D", "E", "bias", "A_scale", "B_scale", "offsets"),
    references=("device", "host", "cublas"),
    claim=Operands,
    claim_reads=("accumulator", "operator", "fast_accumulation"),
)
