"""How TMA's im2col mode walks a convolution's image: the sizes of kernels/conv/hopper/walk.cuh."""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from pipeline.errors import NotSupported
from pipeline.operations.conv.problem import Axis, ConvProblem

MOST_STRIDE = 8
_FARTHEST_CORNER, _FARTHEST_OFFSET = 127, 255  # TMA holds each in 8 bits


class Taps(NamedTuple):
    """Along one axis, those that a phase sums."""

    remainder: int
    number: int
    first: int
    offset: int  # of the first, from the window's position


@dataclass(frozen=True)
class Slide:
    """Along one axis of the image that is read."""

    size: int
    first: int  # position of the window
    positions: int
    step: int
    tap_step: int
    offset_step: int
    phases: tuple[Taps, ...]

    @staticmethod
    def forward(axis: Axis, outputs: int) -> "Slide":
        return Slide(axis.size, -axis.pad, outputs, axis.stride, 1, axis.dilation, (Taps(0, axis.taps, 0, 0),))

    @staticmethod
    def backward(axis: Axis, outputs: int) -> "Slide":
        """X at i * stride + remainder meets Y at i + (remainder + pad - tap * dilation) / stride, if that is whole."""
        size, taps, pad, stride, dilation = axis
        shifts = [
            {tap: ahead // stride for tap in range(taps) if (ahead := remainder + pad - tap * dilation) % stride == 0}
            for remainder in range(stride)
        ]
        first, common = min(shift for each in shifts for shift in each.values()), math.gcd(stride, dilation)
        phases = tuple(
            Taps(remainder, len(each), min(each, default=0), max(each.values(), default=first) - first)
            for remainder, each in enumerate(shifts[:size])
        )
        return Slide(outputs, first, -(-size // stride), 1, stride // common, -dilation // common, phases)

    @property
    def last(self) -> int:
        """The window's last position, counted from the image's last pixel."""
        return self.first + (self.positions - 1) * self.step - (self.size - 1)

    @property
    def suits_tma(self) -> bool:
        offsets = (taps.offset + max((taps.number - 1) * self.offset_step, 0) for taps in self.phases if taps.number)
        return max(abs(self.first), abs(self.last)) <= _FARTHEST_CORNER and max(offsets, default=0) <= _FARTHEST_OFFSET


@dataclass(frozen=True)
class Walk:
    images: int
    down: Slide
    across: Slide
    filter_width: int

    @staticmethod
    def of(problem: ConvProblem) -> "Walk":
        if max(problem.stride) > MOST_STRIDE or max(axis.reach for axis in problem.axes) > _FARTHEST_OFFSET + 1:
            raise NotSupported(
                f"conv2d_hopper takes a stride of up to {MOST_STRIDE}, and a filter that spans up to "
                f"{_FARTHEST_OFFSET + 1} pixels."
            )
        slide = Slide.backward if problem.direction == "dgrad" else Slide.forward
        down, across = map(slide, problem.axes, problem.y.extent[1:3])
        if not (down.suits_tma and across.suits_tma):
            raise NotSupported(
                f"conv2d_hopper needs the filter's first and last positions within {_FARTHEST_CORNER} pixels of the "
                "image's corners."
            )
        return Walk(problem.x.extent[0], down, across, problem.w.extent[2])

    @property
    def pixels(self) -> int:
        """Of each phase."""
        return self.images * self.down.positions * self.across.positions

    @property
    def phases(self) -> list[tuple[Taps, Taps]]:
        """The longest first, so that the blocks end together."""
        return sorted(product(self.down.phases, self.across.phases), key=lambda each: -each[0].number * each[1].number)

    @property
    def macros(self) -> dict[str, str]:
        down, across, width = self.down, self.across, self.filter_width
        phases = (
            (
                *(row.remainder, column.remainder),
                *((row.number, column.number) if column.number else (0, 1)),  # the kernel divides by the second
                *(row.first * width + column.first, row.offset, column.offset),
            )
            for row, column in self.phases
        )
        return {
            "IMAGES": str(self.images),
            "DOWN": _listed(down.first, down.positions, down.step, down.tap_step * width, down.offset_step),
            "ACROSS": _listed(across.first, across.positions, across.step, across.tap_step, across.offset_step),
            "PHASES": ",".join(f"{{{_listed(*phase)}}}" for phase in phases),
        }


def _listed(*numbers: int) -> str:
    return ",".join(map(str, numbers))
