"""What a config may call each element type, and its size. tensor/dtypes.py has the rest of what is known of it."""

# Bits; then NumPy's or PyTorch's name, and those of C++.
_ROWS: dict[str, tuple[int, str]] = {
    "b1": (1, "uint1"),
    "s2": (2, "int2"),
    "u2": (2, "uint2"),
    "s4": (4, "int4, cutlass::int4b_t"),
    "u4": (4, "uint4, cutlass::uint4b_t"),
    "bool": (8, "bool"),
    "s8": (8, "int8, int8_t, signed char, char"),
    "u8": (8, "uint8, uint8_t, unsigned char"),
    "s16": (16, "int16, int16_t, short"),
    "u16": (16, "uint16, uint16_t, unsigned short"),
    "s32": (32, "int32, int32_t, int"),
    "u32": (32, "uint32, uint32_t, unsigned int, unsigned"),
    "s64": (64, "int64, int64_t, long long, long"),
    "u64": (64, "uint64, uint64_t, unsigned long long, unsigned long, size_t"),
    "e2m1": (4, "float4_e2m1fn, __nv_fp4_e2m1, cutlass::float_e2m1_t"),
    "e4m3": (8, "float8_e4m3fn, __nv_fp8_e4m3, cutlass::float_e4m3_t"),
    "e5m2": (8, "float8_e5m2, __nv_fp8_e5m2, cutlass::float_e5m2_t"),
    "e8m0": (8, "float8_e8m0fnu, __nv_fp8_e8m0, cutlass::float_ue8m0_t"),
    "f16": (16, "float16, half, __half, __nv_half, cutlass::half_t"),
    "bf16": (16, "bfloat16, __nv_bfloat16, nv_bfloat16, cutlass::bfloat16_t"),
    "tf32": (32, "tfloat32, cutlass::tfloat32_t"),
    "f32": (32, "float32, float"),
    "f64": (64, "float64, double"),
    "cf32": (64, "complex64, cuComplex, cuFloatComplex"),
    "cf64": (128, "complex128, cuDoubleComplex"),
}

BITS = {name: bits for name, (bits, _) in _ROWS.items()}
SPELLINGS = {each.lower(): name for name, (_, others) in _ROWS.items() for each in (name, *others.split(", "))}


def type_named(text: str) -> str | None:
    """The short name of the type with any of these names, in any letter case."""
    return SPELLINGS.get(" ".join(text.lower().split()).removeprefix("kb::").removeprefix("std::"))
