"""The bit patterns that mark memory which nothing should have written, or read."""

from functools import lru_cache

from pipeline.tensor.convert import convert
from pipeline.tensor.dtypes import DType

_SPREAD = 0x9E3779B97F4A7C55  # a prime, so names that differ a little at their ends never share a pattern
GREATEST, LEAST = 2, 3  # the variants that win a maximum and a minimum, where a NaN is dropped


@lru_cache(maxsize=1024)
def poison_word(name: str, dtype: DType, variant: int) -> int:
    """The eight bytes that repeat through a tensor's memory.

    Variants 0 and 1 differ, so no one value written can match both. A float's is a signalling NaN, which arithmetic
    never returns. fp8 has too few NaNs to tell tensors apart, so its variant 1 is finite.
    """
    number = int.from_bytes(name.encode(), "big") * _SPREAD
    part = dtype.part
    width = max(part.bits, 8)
    if variant in (GREATEST, LEAST):
        bits = _extreme(part, variant == GREATEST, number)
    elif not dtype.has_nan:
        bits = 1 + number % (2**width - 3)
        bits ^= variant * (2**width - 1)
    elif width == 8:
        bits = 0x40 + number % 59 if variant else 0xFF
    else:
        payload_bits = part.precision - 2  # below the hidden bit and the quiet bit
        exponent = 2 ** (width - 1) - 2 ** (payload_bits + 1 + part.unused_bits)
        payload = 1 + number % (2**payload_bits - 1 - 2 * variant)
        bits = (1 - variant) << width - 1 | exponent | payload << part.unused_bits
    return bits * ((2**64 - 1) // (2**width - 1))


def _extreme(dtype: DType, is_greatest: bool, number: int) -> int:
    """The bits of a finite value at or near one end of the type's range."""
    end = dtype.highest if is_greatest else dtype.lowest
    bits = int.from_bytes(convert([end], dtype).tobytes(), "little") % 2**dtype.bits
    if dtype.bits < 8 or dtype.name == "bool":
        return bits * (0xFF // (2**dtype.bits - 1))
    inwards = number % 7 << dtype.unused_bits  # so that one tensor's differs from another's
    return bits + inwards if (dtype.is_integer or dtype.lowest > 0) and not is_greatest else bits - inwards


def is_nan(dtype: DType, variant: int) -> bool:
    """Whether this poison is a NaN, and so a value that no kernel means to write."""
    return dtype.has_nan and variant < (GREATEST if dtype.bits > 8 else 1)
