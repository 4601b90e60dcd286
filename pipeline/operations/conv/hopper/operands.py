"""A convolution's tensors as the Hopper GEMM's operands: the maps of kernels/conv/hopper/maps.cuh."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.device.launch import Struct, TensorMap
from pipeline.operations.conv.hopper.walk import Walk
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.conv.repack import Copies
from pipeline.operations.gemm.hopper.variant import round_up
from pipeline.operations.gemm.hopper.view import TMA_ALIGNMENT, Matrix, Operand
from pipeline.tensor.spec import TensorSpec

_MOST_PHASE_MAPS = 16  # they are parameters, of 128 bytes each


@dataclass(frozen=True)
class Implicit(Matrix):
    """Lines that TMA gathers from a tensor of four axes. They are patches if there is a walk, and else filters."""

    spec: TensorSpec
    walk: Walk | None

    @cached_property
    def bytes(self) -> int:
        return min(self.spec.nbytes, self.batch * self.rows * self.columns * self.element_bytes)

    @cached_property
    def suits_tma(self) -> bool:
        return True

    def cuda(self, transposed: bool) -> str:
        return "kb::conv::Patches" if self.walk else f"kb::conv::Filters<{str(transposed).lower()}>"

    def tensor_map(self, plain: TensorMap) -> TensorMap:
        """With the box, swizzle and type of the map that a plain matrix would have."""
        (line, lines, _), (first, height, width, channels) = plain.box, self.spec.extent
        pitches = tuple(stride * self.element_bytes for stride in reversed(self.spec.layout.strides[:3]))
        if not self.walk:
            extent = (channels, height * width, first)
            return replace(plain, box=(line, 1, lines), extent=extent, stride_bytes=pitches[::2])
        down, across = self.walk.down, self.walk.across
        return replace(
            plain,
            box=(line, lines),
            extent=(channels, width, height, first),
            stride_bytes=pitches,
            steps=(1, across.step, down.step, 1),
            corners=((across.first, down.first), (across.last, down.last)),
        )


def patches(image: TensorSpec, walk: Walk, terms: int, copies: Copies) -> Matrix:
    """A line for each position of the window."""
    *pitches, along = image.layout.strides
    if along != 1 or any(not pitch or pitch % _run(image) for pitch in pitches):
        image = _packed(image, copies)
    return _implicit(image, walk.pixels, terms, len(walk.phases), image.layout.strides[2], walk)


def filters(w: TensorSpec, walk: Walk, terms: int, is_backward: bool, copies: Copies) -> Operand:
    (k, r, s, c), phases = w.extent, len(walk.phases)
    if is_backward and w.dtype.bits == 16:
        w = _aligned(w, copies)
        return Operand(_implicit(w, terms, c, phases, w.layout.strides[0]), transposed=True)
    if is_backward:  # wgmma transposes no wider type
        strides = w.layout.strides
        w = TensorSpec.create(w.name, w.dtype, (c, r, s, k), "strided", (strides[3], *strides[1:3], strides[0]))
    w = _aligned(w, copies)
    return Operand(_implicit(w, w.extent[0], terms, phases, w.layout.strides[0]), transposed=False)


def pixels(y: TensorSpec, copies: Copies) -> Matrix:
    """A line for each pixel."""
    aligned = _aligned(y, copies)
    return Matrix(aligned.name, y.dtype, math.prod(y.extent[:3]), y.extent[3], 1, aligned.extent[3], 1, 0)


def phases_suit_tma(dgrad: ConvProblem) -> bool:
    """TMA cannot skip a pixel, so every phase must have as many."""
    return math.prod(dgrad.stride) <= _MOST_PHASE_MAPS and all(axis.size % axis.stride == 0 for axis in dgrad.axes)


def phase_maps(dgrad: ConvProblem, walk: Walk, plain: TensorMap) -> Struct:
    """Of X, with the box, swizzle and type of the map that a plain D would have."""
    (n, h, w, c), (down, across) = dgrad.x.extent, dgrad.stride
    pixel = c * dgrad.x.dtype.bits // 8
    first = replace(
        plain,
        box=plain.box[:2],
        extent=(c, w // across, h // down, n),
        stride_bytes=(across * pixel, down * w * pixel, h * w * pixel),
        corners=((0, 0), (0, 0)),
    )
    starts = (row.remainder * w + column.remainder for row, column in walk.phases)
    return Struct(tuple(replace(first, offset_bytes=start * pixel) for start in starts))


def _implicit(spec: TensorSpec, rows: int, columns: int, phases: int, pitch: int, walk: Walk | None = None) -> Implicit:
    return Implicit(spec.name, spec.dtype, rows, columns, phases, pitch, 1, 0, spec, walk)


def _aligned(spec: TensorSpec, copies: Copies) -> TensorSpec:
    if spec.is_contiguous and spec.extent[3] % _run(spec) == 0:
        return TensorSpec.create(spec.name, spec.dtype, spec.extent)  # an axis of one element may have had any stride
    return _packed(spec, copies)


def _packed(spec: TensorSpec, copies: Copies) -> TensorSpec:
    return copies.packed(spec, (*spec.extent[:3], round_up(spec.extent[3], _run(spec))))


def _run(spec: TensorSpec) -> int:
    return TMA_ALIGNMENT * 8 // spec.dtype.bits
