"""D = alpha * A @ B + beta * C."""

from dataclasses import dataclass
from typing import Literal

from pipeline.tensor.dtypes import DType
from pipeline.tensor.spec import TensorSpec


@dataclass(frozen=True)
class GemmProblem:
    """With an integer accumulator and whole alpha and beta the epilogue is exact; D always rounds once and saturates
    as its type does. With beta = 0, C is never read."""

    a: TensorSpec  # m x k; m x k/2 when `e` is given
    b: TensorSpec  # k x n
    c: TensorSpec | None  # None only with beta = 0
    d: TensorSpec
    accumulator: DType
    alpha: float = 1
    beta: float = 0
    operator: Literal["multiply", "xor", "and"] = "multiply"  # xor and and are for b1
    e: TensorSpec | None = None  # 2:4 metadata of A: u16, m x k/16, row-major, in logical order
    fast_accumulation: bool = False  # fp8: leave the whole sum in the tensor core

    @property
    def m(self) -> int:
        return self.d.extent[0]

    @property
    def n(self) -> int:
        return self.d.extent[1]

    @property
    def k(self) -> int:
        return self.b.extent[0]

    @property
    def batch(self) -> int:
        return self.d.batch

    @property
    def has_whole_scalars(self) -> bool:
        return float(self.alpha).is_integer() and float(self.beta).is_integer()

    @property
    def flops(self) -> int:
        """Counted as dense, for a sparse A too."""
        return (8 if self.a.dtype.kind == "complex" else 2) * self.batch * self.m * self.n * self.k

    @property
    def bytes(self) -> int:
        """Each operand moved once."""
        moved = (self.a, self.b, self.d, self.e, self.c if self.beta else None)
        return sum(spec.size * spec.dtype.bits for spec in moved if spec) // 8


def packed(like: TensorSpec, name: str, dtype: DType | str, extent: tuple[int, int] | None = None) -> TensorSpec:
    """A matrix with no padding, in the same order if that is column-major."""
    is_by_column = like.layout.name == "column_major" or (
        like.strides is not None and like.strides[0] < like.strides[1]
    )
    return TensorSpec.create(
        name, dtype, extent or like.extent, "column_major" if is_by_column else "row_major", batch=like.batch
    )
