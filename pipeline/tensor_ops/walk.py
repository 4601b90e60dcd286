"""Plans how the threads of a tensor kernel share a tensor. kernels/tensor_ops/walk.cuh follows the plan."""

import struct
from functools import lru_cache
from math import prod
from typing import Literal, NamedTuple

from pipeline.tensor.spec import MAX_RANK, TensorSpec

MAX_AXES = MAX_RANK + 1  # with the batch
Region = tuple[tuple[int, int], ...]  # start and stop on each axis of the shape

# memory:     in the first tensor's order, with runs along its fastest axis
# unindexed:  the same, but logical indices come out wrong, which lets more axes merge
# blocks:     in memory order, with runs of neighbouring logical indices that start at multiples of the run
# logical:    in the order of logical indices
Order = Literal["memory", "unindexed", "blocks", "logical"]


class Walk(NamedTuple):
    items: int
    argument: bytes


class _Axis(NamedTuple):
    start: int
    length: int
    step: int  # of the logical index
    strides: tuple[int, ...]
    groups: tuple[int, ...]


_POINT = _Axis(0, 1, 1, (1, 1), (1, 1))


@lru_cache(maxsize=1024)
def plan_walk(
    spec: TensorSpec, order: Order, run: int = 1, region: Region | None = None, other: TensorSpec | None = None
) -> Walk:
    """`other` is a second tensor of the same shape, to be walked in step."""
    axes = []
    for position, pair in enumerate(zip(spec.axes, (other or spec).axes, strict=True)):
        start, stop = region[position] if region else (0, pair[0].extent)
        step = 0 if order == "unindexed" else prod(spec.shape[position + 1 :])
        if (start, stop) != (0, 1):
            axes.append(_Axis(start, stop - start, step, tuple(a.stride for a in pair), tuple(a.group for a in pair)))
    axes.sort(key=lambda axis: axis.step if order == "logical" else (axis.strides[0], axis.groups[0]))
    axes = _merge(axes) or [_POINT]

    run_axis, lead = 0, 0
    if order == "blocks":
        if all(axis.step != 1 for axis in axes):
            axes.append(_POINT)
        run_axis = [axis.step for axis in axes].index(1)
        lead = run - 1 if any(axis.step % run for axis in axes if axis.step != 1) else 0
    items = [axis.length for axis in axes]
    items[run_axis] = -(-(items[run_axis] + lead) // run) if items[run_axis] else 0

    packed = [struct.pack("8q", n, *axis[:3], *axis.strides, *axis.groups) for n, axis in zip(items, axes, strict=True)]
    header = struct.pack("qii", prod(items), len(axes), run_axis) + packed[run_axis]
    return Walk(prod(items), header + b"".join(packed).ljust(MAX_AXES * len(packed[0]), b"\0"))


def stored_region(spec: TensorSpec) -> Region:
    """The whole tensor, but only position 0 of an axis with stride 0."""
    return tuple((0, axis.extent if axis.stride else min(axis.extent, 1)) for axis in spec.axes)


def _merge(axes: list[_Axis]) -> list[_Axis]:
    merged: list[_Axis] = []
    for axis in axes:
        if merged and _continues(axis, inner := merged[-1]):
            merged[-1] = inner._replace(
                start=inner.start + axis.start * inner.length, length=inner.length * axis.length
            )
        else:
            merged.append(axis)
    return merged


def _continues(outer: _Axis, inner: _Axis) -> bool:
    pairs = zip((outer.step, *outer.strides), (inner.step, *inner.strides), strict=True)
    return outer.groups == inner.groups == (1, 1) and all(far == near * inner.length for far, near in pairs)
