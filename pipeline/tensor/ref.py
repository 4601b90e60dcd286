"""A pointer and a layout: the Python twin of kb::TensorRef."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pipeline.tensor.layout import Layout
from pipeline.tensor.spec import TensorSpec


class Location(NamedTuple):
    address: int
    bit: int  # where a sub-byte element starts in that byte; else 0


@dataclass(frozen=True)
class TensorRef:
    """Immutable: where the CUDA class changes itself, this one returns a changed copy."""

    pointer: int
    spec: TensorSpec
    bit: int = 0  # where the first element starts in its byte

    def good(self) -> bool:
        return self.pointer != 0

    def offset(self, coordinate: Sequence[int]) -> int:
        """In elements, within one batch."""
        return self.spec.layout.offset(coordinate)

    def data(self, offset: int = 0) -> Location:
        """The element at an offset in memory."""
        byte, bit = divmod(self.bit + offset * self.spec.dtype.bits, 8)
        return Location(self.pointer + byte, bit)

    def at(self, coordinate: Sequence[int]) -> Location:
        return self.data(self.offset(coordinate))

    def at_index(self, index: int) -> Location:
        """The element at a logical index: last axis fastest, batch slowest, whatever the layout."""
        coordinate: list[int] = []
        for length in reversed(self.spec.extent):
            index, position = divmod(index, length)
            coordinate.insert(0, position)
        return self.data(index * self.spec.batch_stride + self.offset(coordinate))

    def add_pointer_offset(self, offset: int) -> "TensorRef":
        address, bit = self.data(offset)
        return TensorRef(address, self.spec, bit)

    def add_coord_offset(self, coordinate: Sequence[int]) -> "TensorRef":
        return self.add_pointer_offset(self.offset(coordinate))

    def __add__(self, coordinate: Sequence[int]) -> "TensorRef":
        return self.add_coord_offset(coordinate)

    def __sub__(self, coordinate: Sequence[int]) -> "TensorRef":
        return self.add_pointer_offset(-self.offset(coordinate))

    def batch(self, index: int) -> "TensorRef":
        """One tensor of the batch."""
        return replace(self.add_pointer_offset(index * self.spec.batch_stride), spec=replace(self.spec, batch=1))

    def stride(self, axis: int) -> int:
        return self.spec.layout.strides[axis]

    def with_stride(self, axis: int, stride: int) -> "TensorRef":
        layout = self.spec.layout
        strides = list(layout.strides)
        strides[axis] = stride
        name = layout.name if layout.interleave > 1 else "strided"
        return replace(self, spec=replace(self.spec, layout=replace(layout, name=name, strides=tuple(strides))))

    def reset(self, pointer: int = 0, layout: Layout | None = None) -> "TensorRef":
        return TensorRef(pointer, replace(self.spec, layout=layout or self.spec.layout))

    def is_aligned(self, elements: int) -> bool:
        """Whether the pointer, and every stride but 1, is a multiple of this many elements."""
        spec = self.spec
        steps = [stride for stride in spec.layout.strides if stride != 1]
        if spec.batch > 1:
            steps.append(spec.batch_stride)
        is_pointer_aligned = (8 * self.pointer + self.bit) % (elements * spec.dtype.bits) == 0
        return is_pointer_aligned and all(step % elements == 0 for step in steps)

    def pack(self) -> bytes:
        """The bytes of the kb::TensorRef argument."""
        spec, layout, rank = self.spec, self.spec.layout, len(self.spec.extent)
        return struct.pack(
            f"Qq{rank}qii{rank}qqq",
            self.pointer,
            self.bit,
            *layout.strides,
            layout.interleave,
            layout.interleaved_axis,
            *spec.extent,
            spec.batch,
            spec.batch_stride,
        )


def ref_type(spec: TensorSpec) -> str:
    return f"kb::TensorRef<{spec.dtype.cuda}, {len(spec.extent)}>"
