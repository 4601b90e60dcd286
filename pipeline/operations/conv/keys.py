"""What a config may say of a convolution. Every command reads this, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from pipeline.config.operations import OneOrTwo, OperationKeys, TypeName
from pipeline.operations.gemm.keys import Activation

Direction = Literal["fprop", "dgrad", "wgrad"]
ROLES: dict[Direction, str] = {"fprop": "xwy", "dgrad": "ywx", "wgrad": "yxw"}  # the GEMM's A, B and D
SIZES = ("n", "h", "w", "c", "k", "r", "s")
WINDOW = {"pad": 0, "stride": 1, "dilation": 1}  # with their defaults


@dataclass(frozen=True, kw_only=True)
class Operands:
    """`verify.conv`: the tensors of a user's own convolution. The one that is an output gives the direction."""

    x: str
    w: str
    y: str
    bias: str | None = None
    activation: Activation = "none"
    math: Literal["simt", "tensor_op"] | None = None  # None: as the input type suggests


KEYS = OperationKeys(
    target="pipeline.operations.conv.operation:Conv",
    noun="convolution",
    builtins=("conv2d", "conv2d_hopper", "conv2d_tiled", "conv2d_direct", "cudnn"),
    defaults="conv.yaml",
    problem={
        **dict.fromkeys((*SIZES, "groups"), int),
        **dict.fromkeys(WINDOW, OneOrTwo),
        "direction": Direction,
        **dict.fromkeys(("alpha", "beta"), float),
        "accumulator": TypeName,
        "with_bias": bool,
        "activation": Activation,
    },
    sizes_needed=SIZES,
    tensors=("X", "W", "Y", "bias", "A", "B", "C"),
    references=("device", "host", "cudnn"),
    claim=Operands,
    claim_reads=(*WINDOW, "accumulator"),
)
