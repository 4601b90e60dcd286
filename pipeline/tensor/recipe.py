"""A fill worked out for one tensor: the numbers from which both providers compute its values."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from pipeline.errors import ConfigError
from pipeline.tensor.convert import convert
from pipeline.tensor.dtypes import DType
from pipeline.tensor.files import open_array
from pipeline.tensor.fill import Fill
from pipeline.tensor.offsets import check_offsets
from pipeline.tensor.patterns import PATTERNS
from pipeline.tensor.sparse import VALID_NIBBLES
from pipeline.tensor.spec import TensorSpec

_MAX_SCALE = 100


class Kind(IntEnum):
    UNIFORM = 0  # offset + factor * a signed random integer, held between low and high
    NORMAL = 1  # offset + factor * a standard normal
    INTEGERS = 2  # base + a random whole number below span, where 0 means 2^64
    LINEAR = 3  # offset + factor * index
    COUNTING = 4  # base + span * index, wrapping round
    IDENTITY = 5  # the bits in base, on the diagonal of each period
    CONSTANT = 6  # the bits in base
    SPARSE_META = 7  # nibbles drawn from the `span` that base lists


@dataclass(frozen=True)
class Recipe:
    """The fields are those of kb::Recipe, in its order."""

    kind: Kind
    key: int = 0
    keep_below: int = 2**32  # an element is zero unless a random 32-bit number is less than this
    base: int = 0
    span: int = 0
    period: int = 1
    diagonal_step: int = 1
    diagonal_length: int = 0
    offset: float = 0
    factor: float = 0
    low: float = 0
    high: float = 0
    grain: float = 0  # values are rounded to multiples of it, unless it is 0
    per_grain: float = 0


@lru_cache(maxsize=1024)
def check_fill(spec: TensorSpec, fill: Fill) -> None:
    """Raises ConfigError for values that make no sense for this tensor, and for a file of the wrong shape."""
    if fill.kind == "file" and fill.path:
        with open_array(fill.path, fill.name, spec.shape, f"tensors.{spec.name}.init"):
            pass
    elif fill.kind in PATTERNS:
        if spec.dtype.kind != "float":
            raise ConfigError(f"tensors.{spec.name}.init: {fill.kind} is for real floats, and this holds {spec.dtype}.")
        make_recipe(spec, replace(fill, kind="normal"))
    elif fill.kind == "offsets":
        check_offsets(spec, fill)
    elif fill.kind != "function":
        make_recipe(spec, fill)


def random_key(seed: int, name: str) -> int:
    return int.from_bytes(blake2b(f"{seed}:{name}".encode(), digest_size=8).digest(), "little")


def real_type(dtype: DType) -> type[np.floating]:
    """What uniform and normal values are computed in."""
    return np.float64 if dtype.precision > 24 else np.float32


def block_parts(dtype: DType) -> int:
    """How many uniform or normal parts share the 128 bits of one Philox call."""
    return 8 if dtype.part.bits <= 16 else 16 // real_type(dtype)().itemsize


@lru_cache(maxsize=1024)
def make_recipe(spec: TensorSpec, fill: Fill) -> Recipe:
    key, dtype = f"tensors.{spec.name}.init", spec.dtype
    if fill.kind == "constant":
        return Recipe(Kind.CONSTANT, base=_encoding(fill.value, dtype.part))
    if fill.kind == "identity":
        return Recipe(
            Kind.IDENTITY,
            base=_encoding(1, dtype.part),
            period=math.prod(spec.extent),
            diagonal_step=sum(math.prod(spec.extent[axis + 1 :]) for axis in range(len(spec.extent))),
            diagonal_length=min(spec.extent),
        )
    largest = float(np.finfo(real_type(dtype)).max)
    for name in ("min", "max", "mean", "stddev", "start", "delta"):
        if (value := getattr(fill, name)) is not None and not abs(value) <= largest:
            raise ConfigError(f"{key}.{name}: {value} is not a finite number within the reach of {dtype}.")
    if fill.kind == "sequential":
        if dtype.is_integer and dtype.name != "bool" and fill.start % 1 == fill.delta % 1 == 0:
            return Recipe(Kind.COUNTING, base=int(fill.start) % 2**64, span=int(fill.delta) % 2**64)
        return Recipe(Kind.LINEAR, offset=float(fill.start), factor=float(fill.delta))
    return replace(_random(fill, dtype, key), key=random_key(fill.seed, spec.name))


def _random(fill: Fill, dtype: DType, key: str) -> Recipe:
    if fill.kind == "sparse_meta":
        return _sparse_meta(fill, dtype, key)
    if not 0 <= fill.density <= 1:
        raise ConfigError(f"{key}.density: {fill.density} is not a share. Use a number from 0 to 1.")
    if fill.kind == "integers" or (fill.kind == "uniform" and dtype.is_integer):
        recipe = _integers(fill, dtype, key)
    else:
        recipe = _uniform(fill, dtype, key) if fill.kind == "uniform" else _normal(fill, key)
        if fill.scale is not None:
            if abs(fill.scale) > _MAX_SCALE:
                raise ConfigError(f"{key}.scale: {fill.scale} counts bits. Use -{_MAX_SCALE} to {_MAX_SCALE}.")
            recipe = replace(recipe, grain=2.0**-fill.scale, per_grain=2.0**fill.scale)
    return replace(recipe, keep_below=round(fill.density * 2**32))


def _bounds(fill: Fill, default: tuple[int, int], key: str) -> tuple[int | float, int | float]:
    low, high = default[0] if fill.min is None else fill.min, default[1] if fill.max is None else fill.max
    if low > high:
        raise ConfigError(f"{key}: min ({low}) is more than max ({high}). Set both, the smaller as min.")
    return low, high


def _integers(fill: Fill, dtype: DType, key: str) -> Recipe:
    """A range that is wider than the type's is narrowed to it, so that one range can serve tensors of many types."""
    low, high = _bounds(fill, dtype.default_range, key)
    lowest, highest = int(dtype.lowest), int(dtype.highest)
    if not dtype.is_integer:
        lowest, highest = max(lowest, -(2**63)), min(highest, 2**63 - 1)
    first, last = max(math.ceil(low), lowest), min(math.floor(high), highest)
    if first > last:
        raise ConfigError(f"{key}: no whole number from {low} to {high} fits {dtype}. Use {lowest} to {highest}.")
    return Recipe(Kind.INTEGERS, base=first % 2**64, span=(last - first + 1) % 2**64)


def _uniform(fill: Fill, dtype: DType, key: str) -> Recipe:
    low, high = map(float, _bounds(fill, (-1, 1), key))
    factor = (high / 2 - low / 2) / 2 ** (128 // block_parts(dtype) - 1)
    return Recipe(Kind.UNIFORM, offset=low / 2 + high / 2 + factor / 2, factor=factor, low=low, high=high)


def _normal(fill: Fill, key: str) -> Recipe:
    if fill.stddev < 0:
        raise ConfigError(f"{key}.stddev: {fill.stddev} is negative. Use 0 or more.")
    return Recipe(Kind.NORMAL, offset=float(fill.mean), factor=float(fill.stddev))


def _sparse_meta(fill: Fill, dtype: DType, key: str) -> Recipe:
    if not dtype.is_integer or dtype.precision < 3:
        raise ConfigError(f"{key}: sparse_meta is patterns of 4 bits, which {dtype} cannot hold. Use dtype u16.")
    if not (nibbles := VALID_NIBBLES.get(fill.element_bits)):
        raise ConfigError(f"{key}.element_bits: {fill.element_bits} has no pattern. Use 16 for 2:4, or 32 for 1:2.")
    listed = sum(nibble << 4 * position for position, nibble in enumerate(nibbles))
    return Recipe(Kind.SPARSE_META, base=listed, span=len(nibbles))


def _encoding(value: int | float, dtype: DType) -> int:
    number = value if -(2**63) <= value < 2**64 else float(value)
    return int.from_bytes(convert([number], dtype).tobytes(), "little") % 2**dtype.bits
