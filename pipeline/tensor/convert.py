"""Conversions between element types, bit for bit those of kb::convert."""

import numpy as np
from numpy.typing import ArrayLike

from pipeline.tensor.dtypes import DType


def convert(values: ArrayLike, dtype: DType) -> np.ndarray:
    """Rounds once, to nearest even. Integers and floats of up to 8 bits saturate, and NaN becomes 0 in an integer.

    The result may be `values` itself. Raises ValueError for what is not numbers, or is complex for a real type.
    """
    array = np.asarray(values)
    if array.dtype == dtype.numpy and dtype.bits == 8 * array.itemsize and not dtype.unused_bits:
        return array
    with np.errstate(all="ignore"):
        return _convert(_as_builtin(array).reshape(-1), dtype).reshape(array.shape)


def widen(values: ArrayLike, dtype: DType) -> np.ndarray:
    """The same values as float64, int64 or complex128. u64 stays uint64, since int64 cannot hold it."""
    if dtype.name == "bool":  # it stays a mask
        return np.asarray(values) != 0
    if dtype.is_integer:
        return np.asarray(values).astype(np.int64 if dtype.precision < 64 else np.uint64)
    with np.errstate(invalid="ignore"):  # poison is a signalling NaN
        return np.asarray(values).astype(np.complex128 if dtype.kind == "complex" else np.float64)


def _as_builtin(array: np.ndarray) -> np.ndarray:
    """The same values in one of NumPy's own integer, float or complex types."""
    if array.dtype.kind in "iuc" or array.dtype in (np.float32, np.float64):
        return array
    if array.dtype.kind == "f" or np.can_cast(array.dtype, np.float64):
        return array.astype(np.float64)
    raise ValueError(f"its values are {array.dtype}, not numbers")


def _convert(values: np.ndarray, dtype: DType) -> np.ndarray:
    if dtype.kind == "complex":
        return values.astype(dtype.numpy)
    if values.dtype.kind == "c":
        raise ValueError(f"its values are complex, and {dtype} is real")
    if dtype.is_integer:
        return _to_integer(values, dtype)
    if dtype.precision >= 24:
        return values.astype(dtype.numpy)
    return _to_narrow_float(_to_odd_float32(values), dtype)


def _to_integer(values: np.ndarray, dtype: DType) -> np.ndarray:
    if values.dtype.kind != "f":
        own = np.iinfo(values.dtype)
        return values.clip(max(dtype.lowest, own.min), min(dtype.highest, own.max)).astype(dtype.numpy)
    whole = np.rint(values.astype(np.float64))
    too_high = whole >= float(dtype.highest)  # a 64-bit type's highest value is no float64
    result = np.where(too_high | np.isnan(whole), 0, np.maximum(whole, dtype.lowest)).astype(dtype.numpy)
    result[too_high] = dtype.highest
    return result


def _to_odd_float32(values: np.ndarray) -> np.ndarray:
    """Rounds to odd, so that a second rounding to fewer bits gives what one direct rounding would."""
    if values.dtype == np.float32:
        return values
    exact = values if values.dtype.kind == "f" else _to_odd_float64(values)
    nearest = exact.astype(np.float32)
    toward_zero = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(exact))
    return (toward_zero | (nearest != exact)).view(np.float32)


def _to_odd_float64(integers: np.ndarray) -> np.ndarray:
    magnitude = np.where(integers < 0, -integers.astype(np.uint64), integers.astype(np.uint64))
    lost = np.uint64(0x7FF)
    sticky = (magnitude | ((magnitude & lost) + lost)) & ~lost
    return np.where(magnitude >> 53 > 0, sticky, magnitude).astype(np.float64) * np.where(integers < 0, -1, 1)


def _to_narrow_float(values: np.ndarray, dtype: DType) -> np.ndarray:
    unused = dtype.unused_bits
    if dtype.precision == 1:  # e8m0 is an f32's exponent, except that its lowest value is a subnormal f32
        wide = np.nan_to_num(values).clip(dtype.lowest, dtype.highest).view(np.uint32)
        exponents = np.where(wide < 0x600000, 0, wide + 0x400000 >> 23)
        return np.where(np.isnan(values), 0xFF, exponents).astype(np.uint8).view(dtype.numpy)
    if unused:
        wide = values.view(np.uint32)
        bits = (wide + (2 ** (unused - 1) - 1) + (wide >> unused & 1)) >> unused << unused
    else:
        finite = values.clip(dtype.lowest, dtype.highest) if dtype.saturates else values
        bits = finite.astype(dtype.numpy).view(f"u{dtype.numpy.itemsize}")
    bits[np.isnan(values)] = (2 ** (dtype.bits - 1) - 1) >> unused << unused  # CUTLASS's one NaN
    return bits.view(dtype.numpy)
