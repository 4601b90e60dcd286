"""All that is known of a tensor before it has memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from pipeline.errors import ConfigError
from pipeline.tensor import dtypes
from pipeline.tensor.dtypes import DType
from pipeline.tensor.layout import Layout, make_layout

MAX_RANK = 16
_MAX_ENUMERATED = 2**24  # offsets listed to settle whether tangled strides overlap


class Axis(NamedTuple):
    """One axis of the shape. Position c lies at `c // group * stride + c % group`."""

    extent: int
    stride: int
    group: int = 1


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: DType
    extent: tuple[int, ...]
    layout: Layout
    batch: int
    batch_stride: int

    @staticmethod
    def create(
        name: str,
        dtype: DType | str,
        extent: int | Sequence[int],
        layout: str = "row_major",
        stride: int | Sequence[int] | None = None,
        batch: int = 1,
        batch_stride: int | None = None,
    ) -> "TensorSpec":
        key = f"tensors.{name}"
        return _create(
            name,
            dtypes.dtype(dtype, f"{key}.dtype"),
            _counts(extent, f"{key}.extent"),
            layout,
            None if stride is None else _counts(stride, f"{key}.stride"),
            _counts(batch, f"{key}.batch", least=1)[0],
            None if batch_stride is None else _counts(batch_stride, f"{key}.batch_stride")[0],
        )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.extent for axis in self.axes)

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """The batch comes first, if there is one."""
        layout = self.layout
        own = tuple(Axis(length, layout.strides[axis], layout.group(axis)) for axis, length in enumerate(self.extent))
        return (Axis(self.batch, self.batch_stride), *own) if self.batch > 1 else own

    @cached_property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def capacity(self) -> int:
        """Elements of storage, for all batches."""
        return (self.batch - 1) * self.batch_stride + self.layout.capacity(self.extent) if self.size else 0

    @property
    def nbytes(self) -> int:
        return -(-self.capacity * self.dtype.bits // 8)

    @property
    def strides(self) -> tuple[int, ...] | None:
        """One for each axis of the extent, in elements; None for an interleaved layout."""
        return self.layout.strides if self.layout.interleave == 1 else None

    @cached_property
    def is_contiguous(self) -> bool:
        """Whether each element's offset is its logical index."""
        return all(
            axis.extent == 1 or (axis.group == 1 and axis.stride == prod(self.shape[position + 1 :]))
            for position, axis in enumerate(self.axes)
        )

    @cached_property
    def has_padding(self) -> bool:
        """Whether some bit of the storage may belong to no element."""
        stored = prod(axis.extent for axis in self.axes if axis.stride)
        return stored * self.dtype.bits != 8 * self.nbytes or (self.is_tangled and self.overlaps)

    @property
    def is_tangled(self) -> bool:
        """Whether some stride, other than 0, fails to step over the whole of the faster axes."""
        return bool(self._tangled_axes)

    @cached_property
    def overlaps(self) -> bool:
        """Whether two elements share an offset. Tangled strides that are too long to enumerate count as overlapping."""
        if self.size and any(axis.extent > 1 and not axis.stride for axis in self.axes):
            return True
        count = prod(axis.extent for axis in self._tangled_axes)
        return count > 1 and (count > _MAX_ENUMERATED or np.unique(_offsets(self._tangled_axes)).size < count)

    def require_distinct(self) -> None:
        """Refuses overlapping strides, for a tensor that a kernel writes."""
        if not self.overlaps:
            return
        if replace(self, batch=1).overlaps:
            raise ConfigError(
                f"tensors.{self.name}.stride: with {list(self.layout.strides)}, elements of the extent "
                f"{list(self.extent)} overlap, and only an input's may. Make each stride step over the faster axes."
            )
        raise ConfigError(
            f"tensors.{self.name}.batch_stride: with {self.batch_stride}, the batches overlap, and only an input's "
            f"may. Use {self.layout.capacity(self.extent)} or more, or leave it out."
        )

    def offsets(self) -> np.ndarray:
        """Every element's offset, as an array of the tensor's shape."""
        return _offsets(self.axes)

    @cached_property
    def _tangled_axes(self) -> tuple[Axis, ...]:
        """The fastest axes, up to the last one that does not clear those before it."""
        if not self.size:
            return ()
        moving = [axis for axis in self.axes if axis.extent > 1 and axis.stride]
        moving.sort(key=lambda axis: (axis.stride, axis.group))
        reach = sum(min(axis.group, axis.extent) - 1 for axis in moving)
        tangled = 0
        for position, axis in enumerate(moving):
            if axis.stride <= reach:
                tangled = position + 1
            reach += (axis.extent - 1) // axis.group * axis.stride
        return tuple(moving if tangled and self.layout.interleave > 1 else moving[:tangled])


@lru_cache(maxsize=1024)
def _create(
    name: str,
    dtype: DType,
    extent: tuple[int, ...],
    layout_name: str,
    stride: tuple[int, ...] | None,
    batch: int,
    batch_stride: int | None,
) -> TensorSpec:
    if not 1 <= len(extent) <= MAX_RANK:
        raise ConfigError(f"tensors.{name}.extent: it has {len(extent)} axes. Use 1 to {MAX_RANK}; a scalar is [1].")
    layout = make_layout(layout_name, extent, stride, f"tensors.{name}")
    if batch_stride is None:
        batch_stride = layout.capacity(extent)
    return TensorSpec(name, dtype, extent, layout, batch, batch_stride)


def _counts(values: int | Sequence[int], key: str, least: int = 0) -> tuple[int, ...]:
    listed = values if isinstance(values, Sequence) else (values,)
    for value in listed:
        if not isinstance(value, int | np.integer):
            raise ConfigError(f"{key}: {value!r} is not a whole number.")
        if value < least:
            raise ConfigError(f"{key}: {value} is {'negative' if value < 0 else 'too small'}. Use {least} or more.")
        if value >= 2**63:
            raise ConfigError(f"{key}: {value} does not fit a 64-bit offset. Use less than 2**63.")
    return tuple(map(int, listed))


def _offsets(axes: Sequence[Axis]) -> np.ndarray:
    offsets = np.zeros((), np.int64)
    for axis in axes:
        group, within = np.divmod(np.arange(axis.extent), axis.group)
        offsets = np.add.outer(offsets, group * axis.stride + within)
    return offsets
