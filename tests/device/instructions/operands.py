"""Operands as bit patterns. They come from integer arithmetic alone, so no version of NumPy changes them."""

import zlib
from functools import cache

import numpy as np

# The bits of each format's exponent and fraction.
FLOATS = {
    **{"f64": (11, 52), "f32": (8, 23), "tf32": (8, 23), "f16": (5, 10), "bf16": (8, 7)},
    **{"e4m3": (4, 3), "e5m2": (5, 2)},
}
# Where some narrower float or integer ends.
_LIMITS = (-149, -134, -127, -126, -25, -24, -17, -15, -14, -10, -7, -6, 6, 7, 8, 15, 16, 23, 30, 31, 32, 62, 63, 127)
_EDGES = 24


def bits_of(kind):
    if kind.endswith("x2"):
        return 2 * bits_of(kind[:-2])
    return 1 + sum(FLOATS[kind]) if kind in FLOATS else int(kind[1:])


def unsigned(kind):
    return np.dtype(f"u{max(bits_of(kind) // 8, 1)}")


def random_bits(seed, count):
    """SplitMix64."""
    x = (np.arange(1, count + 1, dtype=np.uint64) + np.uint64(zlib.crc32(seed.encode()) << 32)) * 0x9E3779B97F4A7C15
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31


def below(seed, count, limit):
    return (random_bits(seed, count) % limit).astype(np.int64)


def choose(seed, count, values):
    return np.array(values)[below(seed, count, len(values))]


def noise(seed, nbytes):
    return random_bits(seed, -(-nbytes // 8)).view(np.uint8)[:nbytes]


@cache
def column(kind, position, count):
    """One operand of an instruction, for each thread. The first two positions meet in every pair of edges."""
    if kind.endswith("x2"):
        low, high = (column(kind[:-2], position, count).astype(np.uint64) for _ in range(2))
        return (low | high[::-1] << bits_of(kind[:-2])).astype(unsigned(kind))
    seed = f"{kind} {position}"
    values, edges = (_floats, _float_edges) if kind in FLOATS else (_integers, _integer_edges)
    result = values(kind, seed, count)
    pairs = np.arange(_EDGES**2 if count > _EDGES**2 else count // 4)
    index = (pairs, pairs // _EDGES)[position] if position < 2 else below(seed, len(pairs), _EDGES)
    result[: len(pairs)] = np.array(edges(kind), np.uint64)[index % _EDGES]
    return result.astype(unsigned(kind))


@cache
def elements(kind, seed, count):
    """Four sets of `count` matrix elements: small whole numbers, ordinary ones, a wide range, and one with edges."""
    if kind not in FLOATS:
        if kind == "s32":  # sums, some of them about to overflow
            near = below(seed, 4 * count, 4096) - 2048
            return (near + choose(seed + "end", 4 * count, [0, 0, 1 << 31])).astype(np.uint32).reshape(4, -1)
        return noise(seed, 4 * count * bits_of(kind) // 8).reshape(4, -1)
    exponent_bits, fraction_bits = FLOATS[kind]
    fraction = random_bits(seed, count) >> 64 - fraction_bits
    small = below(seed + "small", count, 3)
    whole = fraction >> fraction_bits - small.astype(np.uint64) << fraction_bits - small.astype(np.uint64)
    reach = min(2 ** (exponent_bits - 1), 20)
    wide = below(seed + "wide", count, reach + 5) - reach
    tiny = below(seed + "tiny", count, 6) - 2 ** (exponent_bits - 1)
    extreme = _pack(kind, seed, np.where(below(seed + "which", count, 4) > ("a" in seed), tiny, -small), fraction)
    edges = np.array(_float_edges(kind), np.uint64)[below(seed + "edge", count, _EDGES)]
    sets = (
        _pack(kind, seed, small, whole) * (below(seed + "zero", count, 8) > 0),
        _pack(kind, seed, small - 1, fraction),
        _pack(kind, seed, wide, fraction),
        np.where(below(seed + "rare", count, 24) == 0, edges, extreme),
    )
    return np.stack(sets).astype(unsigned(kind))


def _pack(kind, seed, exponent, fraction):
    exponent_bits, fraction_bits = FLOATS[kind]
    field = np.clip(exponent + 2 ** (exponent_bits - 1) - 1, 0, 2**exponent_bits - 2).astype(np.uint64)
    sign = random_bits(seed + "sign", len(field)) >> 63
    return (sign << exponent_bits | field) << fraction_bits | fraction


def _with_ties(seed, values, bits):
    """Half of the values end in a run of zeros, as those do that lie midway between two of a narrower type."""
    zeros = np.maximum(below(seed + "zeros", len(values), 2 * bits) - bits, 0).astype(np.uint64)
    return values >> zeros << zeros


def _floats(kind, seed, count):
    exponent_bits, fraction_bits = FLOATS[kind]
    half = 2 ** (exponent_bits - 1)
    near_one = below(seed + "near", count, 8) - 4
    exponents = (near_one, near_one, below(seed + "any", count, 2 * half) - half, choose(seed, count, _LIMITS))
    fraction = _with_ties(seed, random_bits(seed + "fraction", count) >> 64 - fraction_bits, fraction_bits)
    return _pack(kind, seed, np.choose(below(seed + "range", count, 4), exponents), fraction)


def _integers(kind, seed, count):
    bits = bits_of(kind)
    shift = np.maximum(below(seed + "shift", count, 2 * bits) - bits, 0) + 64 - bits
    return _with_ties(seed, (random_bits(seed, count).view(np.int64) >> shift).view(np.uint64), bits)


def _float_edges(kind):
    exponent_bits, fraction_bits = FLOATS[kind]
    unit = 1 << fraction_bits
    one, infinity, sign = (2 ** (exponent_bits - 1) - 1) * unit, (2**exponent_bits - 1) * unit, unit << exponent_bits
    both_signs = (0, 1, unit - 1, unit, one - unit, one, one + unit // 2, infinity - 1, infinity)
    others = (one - 1, one + 1, one + unit + unit // 4, infinity + 1, infinity + unit // 2, 2 * sign - 1)
    return [*both_signs, *(sign | edge for edge in both_signs), *others]


def _integer_edges(kind):
    top = 1 << bits_of(kind) - 1
    small = (0, 1, 2, 7, 15, 16, 31, 32, 33, 63, 64, 127, 128, 255, 256, 0x7FFF, 0x800000, -1, -2, -128, -129)
    return [edge % (2 * top) for edge in (*small, top - 1, top, top + 1)]
