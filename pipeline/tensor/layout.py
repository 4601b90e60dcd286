"""Layouts: functions from a coordinate to an offset in elements. Strides mean what they do in CUTLASS."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pipeline.errors import ConfigError, suggestion

_IMAGE_ORDERS = {"nhwc": (3, 2, 1, 0), "nchw": (2, 1, 3, 0)}  # axes of (n, h, w, c), fastest first
_NAMES = (
    "row_major", "column_major", "strided", "row_major_interleaved_N", "column_major_interleaved_N", *_IMAGE_ORDERS
)  # fmt: skip
_INTERLEAVED = re.compile(r"(row|column)_major_interleaved_([1-9][0-9]{0,5})")


@dataclass(frozen=True)
class Layout:
    """offset = dot(coordinate, strides), but an interleaved axis adds `c // interleave * stride + c % interleave`."""

    name: str
    strides: tuple[int, ...]  # one for each axis
    interleave: int = 1
    interleaved_axis: int = 0

    def offset(self, coordinate: Sequence[Any]) -> Any:
        """The coordinates may be whole numbers, or arrays of them that broadcast together."""
        offset = 0
        for axis, (position, stride) in enumerate(zip(coordinate, self.strides, strict=True)):
            group, within = divmod(position, self.group(axis))
            offset = offset + group * stride + within
        return offset

    def group(self, axis: int) -> int:
        """How many positions along the axis share one step of its stride."""
        return self.interleave if axis == self.interleaved_axis else 1

    def capacity(self, extent: Sequence[int]) -> int:
        """Elements of storage, trailing padding included."""
        if 0 in extent:
            return 0
        stride, length = max(
            (stride, -(-length // self.group(axis)))
            for axis, (stride, length) in enumerate(zip(self.strides, extent, strict=True))
        )
        return max(stride * length, self.offset([length - 1 for length in extent]) + 1)


def make_layout(name: str, extent: tuple[int, ...], stride: tuple[int, ...] | None, key: str) -> Layout:
    """`stride` overrides the packed one. `key` is the tensor's config key, for messages."""
    given, name = name, name.strip().lower()
    if name == "strided":
        if stride is None or len(stride) != len(extent):
            raise ConfigError(
                f"{key}.stride: a strided tensor needs one stride for each of its {len(extent)} axes, "
                f"such as {list(_nested('row_major', extent, None, key).strides)}."
            )
        return Layout(name, stride)
    if match := _INTERLEAVED.fullmatch(name):
        _require_rank(name, extent, 2, key)
        return _interleaved(name, int(match[1] == "column"), int(match[2]), extent, stride, key)
    if name.endswith("_interleaved_n"):
        raise ConfigError(f"{key}.layout: put the size of a group in place of N, as in {name[:-1]}32.")
    if name not in _NAMES:
        raise ConfigError(f"{key}.layout: {given!r} is not a layout. {suggestion(name, _NAMES)}")
    if name in _IMAGE_ORDERS:
        _require_rank(name, extent, 4, key)
    return _nested(name, extent, stride, key)


def _require_rank(name: str, extent: tuple[int, ...], rank: int, key: str) -> None:
    if len(extent) != rank:
        raise ConfigError(
            f"{key}.layout: {name} is for tensors with {rank} axes, and the extent {list(extent)} has {len(extent)}. "
            "Use row_major, column_major or strided."
        )


def _nested(name: str, extent: tuple[int, ...], stride: tuple[int, ...] | None, key: str) -> Layout:
    """Each axis steps over the whole of the faster ones. Strides that are not given are packed."""
    rank = len(extent)
    order = _IMAGE_ORDERS.get(name) or tuple(range(rank))[:: -1 if name == "row_major" else 1]
    steps = stride or ()
    if len(steps) == rank and steps[order[0]] == 1:  # one for each axis, as NumPy and PyTorch list them
        steps = tuple(steps[axis] for axis in order[1:])
    if len(steps) >= rank:
        raise ConfigError(
            f"{key}.stride: {list(steps)} is too many strides for a {name} tensor of extent {list(extent)}, whose "
            "fastest axis always has stride 1. Leave that one out, or use layout strided."
        )
    strides = [1] * rank
    for level, (inner, outer) in enumerate(pairwise(order)):
        least = strides[inner] * extent[inner]
        strides[outer] = steps[level] if level < len(steps) else max(least, strides[inner])
        if strides[outer] < least:
            spanned = ("rows", "columns")[inner] if rank == 2 else "elements in one step"
            raise _too_small(strides[outer], least, spanned, name, key)
    return Layout(name, tuple(strides))


def _interleaved(
    name: str, axis: int, group: int, extent: tuple[int, ...], stride: tuple[int, ...] | None, key: str
) -> Layout:
    least = extent[1 - axis] * group
    if stride and len(stride) > 1:
        raise ConfigError(f"{key}.stride: {name} takes one stride, the step between groups, such as {least}.")
    step = stride[0] if stride else max(least, group)
    if step < least:
        raise _too_small(step, least, "elements in one group", name, key)
    return Layout(name, (group, step) if axis else (step, group), group, axis)


def _too_small(stride: int, least: int, spanned: str, name: str, key: str) -> ConfigError:
    return ConfigError(
        f"{key}.stride: {stride} is less than the {least} {spanned} of this {name} tensor, so its elements would "
        f"overlap. Use {least} or more, or leave it out."
    )
