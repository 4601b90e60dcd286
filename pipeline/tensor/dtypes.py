"""The element types. Each is one row of the table, and one type in kernelbed/types.cuh."""

from dataclasses import dataclass, field
from typing import Literal

import ml_dtypes
import numpy as np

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
    long_name: str = field(repr=False, compare=False)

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
        return -self.highest

    @property
    def unused_bits(self) -> int:
        """Low bits of the storage that are no part of the value."""
        return 0 if self.is_integer else ml_dtypes.finfo(self.part.numpy).nmant + 1 - self.precision

    @property
    def saturates(self) -> bool:
        """Whether a value past the range becomes the nearest finite one, and not infinity."""
        return self.is_integer or self.bits == 8


_ROWS: tuple[tuple[str, int, Kind, type, str, int, tuple[int, int], str], ...] = (
    ("b1", 1, "unsigned", np.uint8, "kb::b1", 1, (0, 1), "uint1"),
    ("s2", 2, "signed", np.int8, "kb::s2", 1, (-1, 1), "int2"),
    ("u2", 2, "unsigned", np.uint8, "kb::u2", 2, (0, 2), "uint2"),
    ("s4", 4, "signed", np.int8, "kb::s4", 3, (-2, 2), "int4"),
    ("u4", 4, "unsigned", np.uint8, "kb::u4", 4, (0, 2), "uint4"),
    ("s8", 8, "signed", np.int8, "signed char", 7, (-3, 3), "int8"),
    ("u8", 8, "unsigned", np.uint8, "unsigned char", 8, (0, 4), "uint8"),
    ("s16", 16, "signed", np.int16, "short", 15, (-4, 4), "int16"),
    ("u16", 16, "unsigned", np.uint16, "unsigned short", 16, (0, 8), "uint16"),
    ("s32", 32, "signed", np.int32, "int", 31, (-4, 4), "int32"),
    ("u32", 32, "unsigned", np.uint32, "unsigned int", 32, (0, 8), "uint32"),
    ("s64", 64, "signed", np.int64, "long long", 63, (-4, 4), "int64"),
    ("u64", 64, "unsigned", np.uint64, "unsigned long long", 64, (0, 8), "uint64"),
    ("e4m3", 8, "float", ml_dtypes.float8_e4m3fn, "kb::e4m3", 4, (-2, 2), "float8_e4m3fn"),
    ("e5m2", 8, "float", ml_dtypes.float8_e5m2, "kb::e5m2", 3, (-1, 1), "float8_e5m2"),
    ("f16", 16, "float", np.float16, "kb::f16", 11, (-3, 3), "float16"),
    ("bf16", 16, "float", ml_dtypes.bfloat16, "kb::bf16", 8, (-2, 2), "bfloat16"),
    ("tf32", 32, "float", np.float32, "kb::tf32", 11, (-4, 4), "tfloat32"),
    ("f32", 32, "float", np.float32, "float", 24, (-4, 4), "float32"),
    ("f64", 64, "float", np.float64, "double", 53, (-4, 4), "float64"),
    ("cf32", 64, "complex", np.complex64, "kb::cf32", 24, (-4, 4), "complex64"),
    ("cf64", 128, "complex", np.complex128, "kb::cf64", 53, (-4, 4), "complex128"),
)

DTYPES: dict[str, DType] = {
    name: DType(name, bits, kind, np.dtype(numpy), cuda, precision, default_range, long_name)
    for name, bits, kind, numpy, cuda, precision, default_range, long_name in _ROWS
}
_BY_ANY_NAME = DTYPES | {row.long_name: row for row in DTYPES.values()}


def dtype(name: "str | DType", key: str = "dtype") -> DType:
    """The type with this short or long name, in any letter case. `key` starts the message if there is none."""
    if found := _BY_ANY_NAME.get(str(name).strip().lower()):
        return found
    names = _BY_ANY_NAME if len(str(name)) > max(map(len, DTYPES)) else DTYPES
    raise ConfigError(f"{key}: {name!r} is not an element type. {suggestion(str(name), names)}")
