"""Y[n, p, q, k] = the sum over r, s, c of X[n, p * stride + r * dilation - pad, ..., c] * W[k, r, s, c].

dgrad and wgrad sum the same products into X or W. Each group is one GEMM:

    fprop   Y (npq x k)  = patches of X (npq x rsc) @ W.T
    dgrad   X (nhw x c)  = patches of Y (nhw x rsk) @ W (rsk x c)
    wgrad   W (k x rsc)  = Y.T @ patches of X
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from pipeline.operations.conv.keys import ROLES, Direction
from pipeline.operations.gemm.keys import Activation
from pipeline.operations.gemm.problem import GemmProblem, Spread
from pipeline.tensor.dtypes import DType
from pipeline.tensor.spec import TensorSpec

Pair = tuple[int, int]  # down, and across


class Axis(NamedTuple):
    """How the filter slides down X, or across it."""

    size: int
    taps: int
    pad: int
    stride: int
    dilation: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        return (self.size + 2 * self.pad - self.reach) // self.stride + 1


@dataclass(frozen=True)
class ConvProblem:
    """The output is activation(alpha * sum + beta * addend + bias), rounded once."""

    x: TensorSpec  # n, h, w, c
    w: TensorSpec  # k, r, s, c / groups
    y: TensorSpec  # n, p, q, k
    direction: Direction
    accumulator: DType
    pad: Pair = (0, 0)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    alpha: float = 1
    beta: float = 0
    addend: TensorSpec | None = None  # packed, with the output's extent; None if beta is 0
    bias: TensorSpec | None = None  # k
    activation: Activation = "none"

    @property
    def axes(self) -> tuple[Axis, Axis]:
        down, across = map(Axis, self.x.extent[1:3], self.w.extent[1:3], self.pad, self.stride, self.dilation)
        return down, across

    @property
    def groups(self) -> int:
        return self.x.extent[3] // self.w.extent[3]

    @property
    def taps(self) -> int:
        return prod(self.w.extent[1:3])

    @property
    def channels(self) -> Pair:
        """Of X and of Y, in one group."""
        return self.w.extent[3], self.w.extent[0] // self.groups

    @property
    def inputs(self) -> tuple[TensorSpec, TensorSpec]:
        roles = ROLES[self.direction]
        return getattr(self, roles[0]), getattr(self, roles[1])

    @property
    def output(self) -> TensorSpec:
        return getattr(self, ROLES[self.direction][2])

    def into(self, output: TensorSpec) -> "ConvProblem":
        return replace(self, **{ROLES[self.direction][2]: output})  # type: ignore[arg-type]

    @property
    def flops(self) -> int:
        """Products with the padding count, as they do in every library."""
        return (8 if self.accumulator.kind == "complex" else 2) * self.y.size * self.taps * self.channels[0]

    @property
    def bytes(self) -> int:
        """Each tensor moved once. Of an X that is read, no more pixels than the filter can touch."""
        n, _, _, c = self.x.extent
        touched = n * c * prod(min(axis.size, axis.outputs * axis.taps) for axis in self.axes)
        x_bits = (self.x.size if self.direction == "dgrad" else touched) * self.x.dtype.bits
        others = (spec for spec in (self.w, self.y, self.addend, self.bias) if spec)
        return (x_bits + sum(spec.size * spec.dtype.bits for spec in others)) // 8

    @cached_property
    def gemm(self) -> GemmProblem:
        """Its matrices carry the tensors' names. They lie where those do if the tensors are packed, but for patches."""
        c, k = self.channels
        x, y, taps = self.x, self.y, self.taps
        if self.direction == "fprop":
            a, b = self._side_by_side(x, y, taps * c), _transposed(self._stacked(self.w, k, taps * c))
        elif self.direction == "dgrad":
            a, b = self._side_by_side(y, x, taps * k), self._stacked(self.w, taps * k, c)
        else:
            a, b = _transposed(self._side_by_side(y, y, k)), self._side_by_side(x, y, taps * c)
        bias = None
        if self.bias:
            (step,) = self.bias.layout.strides
            shares = TensorSpec.create(self.bias.name, self.bias.dtype, k, "strided", step, self.groups, k * step)
            bias = Spread(shares, (1, k))
        return GemmProblem(
            a,
            b,
            self.as_result(self.addend) if self.addend else None,
            self.as_result(self.output),
            self.accumulator,
            self.alpha,
            self.beta,
            "and" if a.dtype.bits == b.dtype.bits == 1 else "multiply",
            bias=bias,
            activation=self.activation,
        )

    def as_result(self, spec: TensorSpec) -> TensorSpec:
        """A packed tensor of the output's extent, as the GEMM's D."""
        if self.direction == "wgrad":
            return self._stacked(spec, self.channels[1], prod(spec.extent[1:]))
        return self._side_by_side(spec, spec, spec.extent[3] // self.groups)

    def _side_by_side(self, spec: TensorSpec, image: TensorSpec, columns: int) -> TensorSpec:
        """A matrix for each group, with a row for each pixel of the image."""
        extent, groups = (prod(image.extent[:3]), columns), self.groups
        return TensorSpec.create(spec.name, spec.dtype, extent, "strided", (groups * columns, 1), groups, columns)

    def _stacked(self, spec: TensorSpec, rows: int, columns: int) -> TensorSpec:
        return TensorSpec.create(spec.name, spec.dtype, (rows, columns), batch=self.groups)


def _transposed(spec: TensorSpec) -> TensorSpec:
    extent, strides = spec.extent[::-1], spec.layout.strides[::-1]
    return TensorSpec.create(spec.name, spec.dtype, extent, "strided", strides, spec.batch, spec.batch_stride)
