"""The element types. Each is a row here and in config/type_names.py, and one type in kernelbed/types.cuh."""

from dataclasses import dataclass, field
from typing import Literal

import ml_dtypes
import numpy as np

from pipeline.config.type_names import BITS, SPELLINGS, type_named
from pipeline.errors import ConfigError, suggestion

Kind = Literal["signed", "unsigned", "float", "complex"]


@dataclass(frozen=True)
class DType:
    name: str
    bits: int = field(repr=False, compare=False)  # of a whole element: both parts of a complex one
    kind: Kind = field(repr=False, compare=False)
    numpy: np.dtype = field(repr=False, compare=False)  # holds one logical value
    cuda: str = field(repr=False, compare=False)  # as a compiler spells it: "float" for kb::f32
    precision: int = field(repr=False, compare=False)  # significand bits with the hidden one, or magnitude bits
    default_range: tuple[int, int] = field(repr=False, compare=False)  # of an `integers` fill, inclusive

    def __str__(self) -> str:
        return self.name

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def part(self) -> "DType":
        """The type of each part of a complex number; any other type is its own part."""
        return DTYPES[self.name[1:]] if self.kind == "complex" else self

    @property
    def parts(self) -> int:
        return 2 if self.kind == "complex" else 1

    @property
    def highest(self) -> int | float:
        """The largest finite value."""
        if self.is_integer:
            return 2**self.precision - 1
        storage = ml_dtypes.finfo(self.part.numpy)
        if self.unused_bits:
            return (2 - 2.0 ** (1 - self.precision)) * 2.0 ** (storage.maxexp - 1)
        return float(storage.max)

    @property
    def lowest(self) -> int | float:
        if self.is_integer:
            return -(2**self.precision) if self.kind == "signed" else 0
        return max(-self.highest, float(ml_dtypes.finfo(self.part.numpy).min))  # e8m0 has no sign, and no zero

    @property
    def unused_bits(self) -> int:
        """Low bits of the storage that are no part of the value."""
        return 0 if self.is_integer else ml_dtypes.finfo(self.part.numpy).nmant + 1 - self.precision

    @property
    def saturates(self) -> bool:
        """Whether a value past the range becomes the nearest finite one, and not infinity."""
        return self.is_integer or self.bits <= 8

    @property
    def has_nan(self) -> bool:
        return not self.is_integer and self.bits >= 8


_ROWS: tuple[tuple[str, Kind, type, str, int, tuple[int, int]], ...] = (
    ("b1", "unsigned", np.uint8, "kb::b1", 1, (0, 1)),
    ("s2", "signed", np.int8, "kb::s2", 1, (-1, 1)),
    ("u2", "unsigned", np.uint8, "kb::u2", 2, (0, 2)),
    ("s4", "signed", np.int8, "kb::s4", 3, (-2, 2)),
    ("u4", "unsigned", np.uint8, "kb::u4", 4, (0, 2)),
    ("bool", "unsigned", np.bool_, "kb::b8", 1, (0, 1)),
    ("s8", "signed", np.int8, "signed char", 7, (-3, 3)),
    ("u8", "unsigned", np.uint8, "unsigned char", 8, (0, 4)),
    ("s16", "signed", np.int16, "short", 15, (-4, 4)),
    ("u16", "unsigned", np.uint16, "unsigned short", 16, (0, 8)),
    ("s32", "signed", np.int32, "int", 31, (-4, 4)),
    ("u32", "unsigned", np.uint32, "unsigned int", 32, (0, 8)),
    ("s64", "signed", np.int64, "long long", 63, (-4, 4)),
    ("u64", "unsigned", np.uint64, "unsigned long long", 64, (0, 8)),
    ("e2m1", "float", ml_dtypes.float4_e2m1fn, "kb::e2m1", 2, (-2, 2)),
    ("e4m3", "float", ml_dtypes.float8_e4m3fn, "kb::e4m3", 4, (-2, 2)),
    ("e5m2", "float", ml_dtypes.float8_e5m2, "kb::e5m2", 3, (-1, 1)),
    ("e8m0", "float", ml_dtypes.float8_e8m0fnu, "kb::e8m0", 1, (1, 4)),
    ("f16", "float", np.float16, "kb::f16", 11, (-3, 3)),
    ("bf16", "float", ml_dtypes.bfloat16, "kb::bf16", 8, (-2, 2)),
    ("tf32", "float", np.float32, "kb::tf32", 11, (-4, 4)),
    ("f32", "float", np.float32, "float", 24, (-4, 4)),
    ("f64", "float", np.float64, "double", 53, (-4, 4)),
    ("cf32", "complex", np.complex64, "kb::cf32", 24, (-4, 4)),
    ("cf64", "complex", np.complex128, "kb::cf64", 53, (-4, 4)),
)

DTYPES: dict[str, DType] = {
    name: DType(name, BITS[name], kind, np.dtype(numpy), cuda, precision, default_range)
    for name, kind, numpy, cuda, precision, default_range in _ROWS
}


def dtype(name: "str | DType", key: str = "dtype") -> DType:
    """The type with any of these names. `key` starts the message if there is none."""
    if found := type_named(str(name)):
        return DTYPES[found]
    names = SPELLINGS if len(str(name)) > max(map(len, DTYPES)) else DTYPES
    raise ConfigError(f"{key}: {name!r} is not an element type. {suggestion(str(name), names)}")
