"""D = activation(alpha * A @ B + beta * C + bias)."""

from dataclasses import dataclass, replace
from typing import Literal

from pipeline.operations.gemm.keys import Activation
from pipeline.tensor.dtypes import DType
from pipeline.tensor.spec import TensorSpec

SCALE_BLOCK = 128


@dataclass(frozen=True)
class Spread:
    """A bias or scales: a small tensor laid over a matrix, of which each element covers one `block`."""

    spec: TensorSpec
    extent: tuple[int, int]  # as a matrix. An axis of one element covers the whole of the other's.
    block: tuple[int, int] = (1, 1)

    @property
    def strides(self) -> tuple[int, ...]:
        """Of the batch, the rows and the columns; 0 along an axis of one element."""
        own = (self.spec.layout.strides * 2)[:2]  # a vector's one stride serves whichever axis it lies along
        axes = zip((self.spec.batch, *self.extent), (self.spec.batch_stride, *own), strict=True)
        return tuple(stride * (size > 1) for size, stride in axes)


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
    bias: Spread | None = None  # over m x n, from the batch that B is from
    activation: Activation = "none"
    gated: bool = False  # D is m x n/2: the activation of the first n/2 columns, times the last n/2
    a_scale: Spread | None = None  # over A
    b_scale: Spread | None = None  # over B
    offsets: TensorSpec | None = None  # where each group of A's rows ends. B's batch has a matrix for each.

    @property
    def m(self) -> int:
        return self.d.extent[0]

    @property
    def n(self) -> int:
        return self.b.extent[1]

    @property
    def k(self) -> int:
        return self.b.extent[0]

    @property
    def batch(self) -> int:
        return self.d.batch

    @property
    def groups(self) -> int:
        return self.offsets.size if self.offsets else 0

    @property
    def scales(self) -> tuple[Spread, ...]:
        return tuple(scale for scale in (self.a_scale, self.b_scale) if scale)

    @property
    def is_block_scaled(self) -> bool:
        """Then the scales are applied while summing. Other scales wait for the epilogue."""
        return any(scale.block != (1, 1) for scale in self.scales)

    @property
    def is_fused(self) -> bool:
        return bool(self.bias or self.activation != "none" or self.gated or self.scales)

    @property
    def has_whole_scalars(self) -> bool:
        return float(self.alpha).is_integer() and float(self.beta).is_integer()

    @property
    def flops(self) -> int:
        """Counted as dense, for a sparse A too."""
        return (8 if self.a.dtype.kind == "complex" else 2) * self.batch * self.m * self.n * self.k

    @property
    def bytes(self) -> int:
        """Each operand moved once. Of B, no more matrices than there are rows to need them."""
        moved = [self.a, self.d, self.e, self.c if self.beta else None, self.offsets]
        moved += [spread.spec for spread in (self.bias, *self.scales) if spread]
        b_size = min(self.groups, self.m) * self.k * self.n if self.offsets else self.b.size
        return (sum(spec.size * spec.dtype.bits for spec in moved if spec) + b_size * self.b.dtype.bits) // 8

    def product_into(self, d: TensorSpec) -> "GemmProblem":
        """With no bias, activation or gating, so `d` is m x n."""
        return replace(self, d=d, bias=None, activation="none", gated=False)

    def with_rows(self, m: int) -> "GemmProblem":
        """For planning alone, since the strides and the scales stay as they are."""
        a, c, d = (spec and replace(spec, extent=(m, spec.extent[1])) for spec in (self.a, self.c, self.d))
        assert a and d
        return replace(self, a=a, c=c, d=d)

    def unscaled(self) -> "GemmProblem":
        return replace(self, a_scale=None, b_scale=None)


def packed(like: TensorSpec, name: str, dtype: DType | str, extent: tuple[int, int] | None = None) -> TensorSpec:
    """A matrix with no padding, in the same order if that is column-major."""
    is_by_column = like.layout.name == "column_major" or (
        like.strides is not None and like.strides[0] < like.strides[1]
    )
    return TensorSpec.create(
        name, dtype, extent or like.extent, "column_major" if is_by_column else "row_major", batch=like.batch
    )
