"""For few channels, as in a network's first layer, where each tap would fill little of a line.

A copy turns each stride x stride block of pixels into one pixel, which leaves a smaller filter of stride 1. A row of
that filter covers contiguous memory, so fprop and wgrad take it as one tap. The copy holds each element once.
"""

from dataclasses import replace

from pipeline.errors import NotSupported
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.conv.repack import Copies
from pipeline.operations.gemm.hopper.variant import ceil_div, round_up
from pipeline.operations.gemm.hopper.view import LINE_BYTES, TMA_ALIGNMENT
from pipeline.tensor.spec import TensorSpec


def pays(problem: ConvProblem) -> bool:
    """Whether a pixel fills under half a line, and folding at least halves the steps."""
    line = LINE_BYTES * 8 // problem.inputs[0].dtype.bits
    if problem.dilation != (1, 1) or 2 * problem.channels[0] >= line:
        return False
    _, rows, columns, channels = _filter_extent(problem)
    if problem.direction == "dgrad":  # whose channels are the tile's width, so only the blocks gain anything
        return 2 * rows * columns * ceil_div(channels, line) <= problem.taps
    return 2 * rows * ceil_div(columns * channels, line) <= problem.taps


def folded(problem: ConvProblem, copies: Copies) -> ConvProblem:
    if problem.dilation != (1, 1):
        raise NotSupported("conv2d_hopper: fold needs a dilation of 1.")
    (k, rows, columns, channels), (n, p, q, _) = _filter_extent(problem), problem.y.extent
    height, width = p + rows - 1, q + columns - 1
    if problem.direction == "dgrad":  # it also writes the pixels that no filter covers
        down, across = (ceil_div(axis.size + axis.pad, axis.stride) for axis in problem.axes)
        height, width = max(height, down), max(width, across)

    def as_image(spec: TensorSpec) -> TensorSpec:
        copy = copies.packed(spec, (n, height, width, channels), problem.stride, problem.pad)
        if problem.direction == "dgrad":
            return copy
        return TensorSpec.create(copy.name, copy.dtype, (n, height, q, columns * channels), "strided", copy.strides)

    def as_filter(spec: TensorSpec) -> TensorSpec:
        copy = copies.packed(spec, (k, rows, columns, channels), problem.stride)
        if problem.direction == "dgrad":
            return copy
        return TensorSpec.create(copy.name, copy.dtype, (k, rows, 1, columns * channels))

    addend = problem.addend
    if addend and problem.direction != "fprop":
        addend = as_image(addend) if problem.direction == "dgrad" else as_filter(addend)
    return replace(problem, x=as_image(problem.x), w=as_filter(problem.w), addend=addend, pad=(0, 0), stride=(1, 1))


def _filter_extent(problem: ConvProblem) -> tuple[int, int, int, int]:
    (k, r, s, c), (down, across) = problem.w.extent, problem.stride
    run = TMA_ALIGNMENT * 8 // problem.inputs[0].dtype.bits
    return k, ceil_div(r, down), ceil_div(s, across), round_up(down * across * c, run)
