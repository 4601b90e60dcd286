"""Logical values to and from the bytes that hold them. Sub-byte types pack lowest bits first, as in CUTLASS."""

import numpy as np

from pipeline.tensor.dtypes import DType
from pipeline.tensor.spec import TensorSpec


def unpack(storage: np.ndarray, spec: TensorSpec) -> np.ndarray:
    """The logical values in a tensor's bytes."""
    return decode(_cells(storage, spec.dtype)[spec.offsets()], spec.dtype)


def pack(values: np.ndarray, spec: TensorSpec, storage: np.ndarray | None = None) -> np.ndarray:
    """A copy of `storage`, or of zeros, with the values in place. Of elements that overlap, the first is kept."""
    cells = _cells(np.zeros(spec.nbytes, np.uint8) if storage is None else storage.copy(), spec.dtype)
    offsets, flat = spec.offsets().reshape(-1), np.ascontiguousarray(values).reshape(-1).view(cells.dtype)
    if spec.overlaps:
        offsets, first = np.unique(offsets, return_index=True)
        flat = flat[first]
    cells[offsets] = flat
    bits = spec.dtype.bits
    if bits >= 8:
        return cells.view(np.uint8)
    return np.bitwise_or.reduce((cells & 2**bits - 1).reshape(-1, 8 // bits) << _shifts(bits), axis=1)


def decode(cells: np.ndarray, dtype: DType) -> np.ndarray:
    """The values of encodings that have at least a byte each."""
    if dtype.bits < 8 and dtype.kind == "signed":
        return (cells.view(np.int8) << 8 - dtype.bits) >> 8 - dtype.bits
    if unused := dtype.unused_bits:
        cells = cells.view(f"u{cells.itemsize}") >> unused << unused
    return cells.view(dtype.numpy)


def padding_cells(storage: np.ndarray, spec: TensorSpec) -> tuple[np.ndarray, np.ndarray]:
    """The offsets that no element has, and the encodings there."""
    is_padding = np.ones(spec.capacity, bool)
    is_padding[spec.offsets()] = False
    offsets = np.flatnonzero(is_padding)
    return offsets, _cells(storage, spec.dtype)[offsets]


def _cells(storage: np.ndarray, dtype: DType) -> np.ndarray:
    """One opaque item for each offset."""
    if dtype.bits >= 8:
        return storage.view(f"u{dtype.bits // 8}" if dtype.bits <= 64 else f"V{dtype.bits // 8}")
    return (storage[:, None] >> _shifts(dtype.bits) & 2**dtype.bits - 1).reshape(-1)


def _shifts(bits: int) -> np.ndarray:
    return np.arange(0, 8, bits, dtype=np.uint8)
