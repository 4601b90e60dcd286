"""The host provider's values. kernels/tensor_ops/values.cuh does the same arithmetic, operation for operation.

Only integer operations and correctly rounded ones (add, multiply, square root, convert) are used, so the bits agree.
"""

import numpy as np

from pipeline.tensor.convert import convert
from pipeline.tensor.dtypes import DType
from pipeline.tensor.packing import decode
from pipeline.tensor.philox import philox
from pipeline.tensor.recipe import Kind, Recipe, block_parts, real_type

# Chebyshev interpolants, highest power first, each within 3e-6 of its function.
LOG = (-0.23315613, 0.371476799, -0.410508871, 0.498406738, -0.666271269, 1.00001752, -2.00000215)  # -2 ln(1 + x) / x
SINE = (-0.00437058602, 0.0795000046, -0.645925701, 1.57079518)  # sin(t pi / 2) / t, in t squared
COSINE = (0.000858134474, -0.0208105147, 0.253650665, -1.23369825, 0.99999994)  # cos(t pi / 2), in t squared

_BLOCKS, _DENSITY, _PARTS = range(3)  # Philox streams
_ROOT_OF_HALF = 0x3F3504F3


def values(recipe: Recipe, dtype: DType, start: int, stop: int) -> np.ndarray:
    """The elements with logical indices from start up to stop."""
    indices = np.arange(start, stop, dtype=np.uint64)
    with np.errstate(over="ignore"):
        if recipe.kind in (Kind.UNIFORM, Kind.NORMAL):
            parts = _drawn(recipe, dtype, start * dtype.parts, stop * dtype.parts)
        else:
            parts = np.stack([_part(recipe, dtype.part, indices, which) for which in range(dtype.parts)], axis=-1)
    elements = parts.reshape(-1).view(dtype.numpy)
    if recipe.keep_below < 2**32:
        elements[philox(recipe.key, indices, _DENSITY)[:, 0] >= recipe.keep_below] = np.zeros(1, dtype.numpy)
    return elements


def _drawn(recipe: Recipe, dtype: DType, start: int, stop: int) -> np.ndarray:
    count, real = block_parts(dtype), real_type(dtype)
    random = philox(recipe.key, np.arange(start // count, -(-stop // count)), _BLOCKS)
    unit = random.view(f"i{16 // count}").astype(real) if recipe.kind == Kind.UNIFORM else _normal(random, count)
    drawn = unit.reshape(-1)[start % count :][: stop - start] * real(recipe.factor) + real(recipe.offset)
    if recipe.kind == Kind.UNIFORM:
        drawn = np.where(drawn < real(recipe.low), real(recipe.low), drawn)
        drawn = np.where(drawn > real(recipe.high), real(recipe.high), drawn)
    if recipe.grain:
        drawn = (np.rint(drawn.astype(np.float64) * recipe.per_grain) * recipe.grain).astype(real)
    return convert(drawn, dtype.part)


def _normal(random: np.ndarray, count: int) -> np.ndarray:
    if count == 8:
        return _normal_pairs(random & 0xFFFFFC00 | 0x200, random << 22 | 0x200000)
    if count == 4:
        return _normal_pairs(random[:, 0::2] | 1, random[:, 1::2])
    return _normal_pairs(random[:, 0] | 1, random[:, 1]) * (random.view(np.int32)[:, 2:] * 2.0**-54 + 1)


def _normal_pairs(radius_bits: np.ndarray, angle_bits: np.ndarray) -> np.ndarray:
    """Box-Muller. The angle covers half a turn, and its top bit picks which half."""
    split = radius_bits.astype(np.float32).view(np.uint32) - _ROOT_OF_HALF
    halvings = (32 - (split >> 23)).astype(np.float32)
    excess = ((split & 0x7FFFFF) + _ROOT_OF_HALF).view(np.float32) - 1
    radius = np.sqrt(halvings * 1.38629436 + excess * _polynomial(LOG, excess))
    turn = (angle_bits << 1).view(np.int32).astype(np.float32) * 2.0**-31
    square = turn * turn
    first = ((radius * _polynomial(COSINE, square)).view(np.uint32) ^ angle_bits & 0x80000000).view(np.float32)
    return np.stack([first, radius * (turn * _polynomial(SINE, square))], axis=-1)


def _polynomial(coefficients: tuple[float, ...], x: np.ndarray) -> np.ndarray:
    total = np.full_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def _part(recipe: Recipe, dtype: DType, indices: np.ndarray, which: int) -> np.ndarray:
    if recipe.kind in (Kind.INTEGERS, Kind.SPARSE_META):
        random = philox(recipe.key, indices, _PARTS + which).view(np.uint64)[:, 0]
        if recipe.kind == Kind.SPARSE_META:
            return _from_bits(_nibbles(recipe, random, dtype.bits), dtype)
        whole = recipe.base + (_high_product(random, recipe.span) if recipe.span else random)
        return _from_bits(whole, dtype) if dtype.is_integer else convert(whole.view(np.int64), dtype)
    if which == 1:
        return np.zeros(indices.size, dtype.numpy)
    if recipe.kind == Kind.LINEAR:
        return convert(indices.astype(np.float64) * recipe.factor + recipe.offset, dtype)
    if recipe.kind == Kind.IDENTITY:
        steps, aside = np.divmod(indices % recipe.period, recipe.diagonal_step)
        return _from_bits(((aside == 0) & (steps < recipe.diagonal_length)) * np.uint64(recipe.base), dtype)
    return _from_bits(recipe.base + recipe.span * indices, dtype)  # a constant counts with a span of 0


def _nibbles(recipe: Recipe, fraction: np.ndarray, bits: int) -> np.ndarray:
    """Each digit of a random fraction, in base `span`, picks one of the nibbles listed in `base`."""
    word = np.zeros_like(fraction)
    for shift in range(0, bits, 4):
        word |= (recipe.base >> 4 * _high_product(fraction, recipe.span) & 0xF) << shift
        fraction = fraction * recipe.span
    return word


def _high_product(wide: np.ndarray, factor: int) -> np.ndarray:
    """The top 64 bits of a 128-bit product."""
    high, low = wide >> 32, wide & 0xFFFFFFFF
    factor_high, factor_low = divmod(factor, 2**32)
    middle = high * factor_low + (low * factor_low >> 32)
    return high * factor_high + (middle >> 32) + (low * factor_high + (middle & 0xFFFFFFFF) >> 32)


def _from_bits(bits: np.ndarray, dtype: DType) -> np.ndarray:
    return decode((bits & 2**dtype.bits - 1).astype(f"u{dtype.numpy.itemsize}"), dtype)
