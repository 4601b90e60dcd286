"""A built-in GEMM's launches, with what its verification needs to know of them."""

from dataclasses import dataclass
from typing import Literal

from pipeline.subjects.cuda.launches import Launches

Math = Literal["simt", "tensor_op"]


@dataclass(frozen=True)
class PartialSum:
    """A workspace of D's shape that holds A @ B over the k with `start <= k % period < start + width`."""

    tensor: str
    period: int
    start: int
    width: int


@dataclass(frozen=True)
class GemmKernel(Launches):
    math: Math = "simt"  # the cores that it uses, and so the error bound that it is held to
    partials: tuple[PartialSum, ...] = ()
