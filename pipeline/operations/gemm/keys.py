"""What a config may say of a GEMM. Every command reads this, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from pipeline.config.operations import OperationKeys, TypeName


@dataclass(frozen=True, kw_only=True)
class Operands:
    """`verify.gemm`: the tensors of a user's own GEMM."""

    a: str
    b: str
    d: str
    c: str | None = None
    e: str | None = None
    math: Literal["simt", "tensor_op"] | None = None  # None: as the input type suggests


KEYS = OperationKeys(
    target="pipeline.operations.gemm.operation:Gemm",
    noun="GEMM",
    builtins=("gemm", "gemm_simt", "gemm_sliced_k", "gemm_multistage", "gemm_hopper", "gemm_sparse", "cublas"),
    problem={
        **dict.fromkeys(("m", "n", "k"), int),
        **dict.fromkeys(("alpha", "beta"), float),
        "batch": int,
        "accumulator": TypeName,
        "operator": Literal["multiply", "xor", "and"] | None,
        "fast_accumulation": bool,
    },
    sizes_needed=("m", "n", "k"),
    tensors=("A", "B", "C", "D", "E"),
    references=("device", "host", "cublas"),
    claim=Operands,
    claim_reads=("accumulator", "operator", "fast_accumulation"),
)
