"""Whether a launch's arguments suit the kernel's signature."""

import math
import re
import struct
from collections.abc import Mapping

import numpy as np

from pipeline.compiler.program import Binary, Parameter
from pipeline.device.launch import (
    Argument,
    Contents,
    Launch,
    Pointer,
    PointerArray,
    Ref,
    Scalar,
    Stream,
    Struct,
    TensorMap,
)
from pipeline.errors import ConfigError
from pipeline.tensor.convert import convert
from pipeline.tensor.dtypes import DTYPES, DType, dtype
from pipeline.tensor.ref import TensorRef, ref_type
from pipeline.tensor.spec import TensorSpec

POINTER_BYTES = 8
TENSOR_MAP_BYTES = 128
_STREAM = "CUstream_st*"

# C++ element types, and the tensors that a pointer to each may address. The first is the type's own; the rest have no
# type in plain C++, or share its bits. A type that is not listed, such as a user's struct, may address anything.
_HOLDS = {
    ("float", "float2", "float3", "float4"): ("f32", "tf32", "cf32"),
    ("double", "double2", "double3", "double4"): ("f64", "cf64"),
    ("__half", "__half2", "cutlass::half_t"): ("f16",),
    ("__nv_bfloat16", "__nv_bfloat162", "cutlass::bfloat16_t"): ("bf16",),
    ("__nv_fp8_e4m3", "cutlass::float_e4m3_t"): ("e4m3",),
    ("__nv_fp8_e5m2", "cutlass::float_e5m2_t"): ("e5m2",),
    ("__nv_fp8_e8m0", "cutlass::float_ue8m0_t"): ("e8m0",),
    ("__nv_fp4_e2m1", "__nv_fp4x2_e2m1", "__nv_fp4x4_e2m1", "cutlass::float_e2m1_t"): ("e2m1",),
    ("cutlass::tfloat32_t",): ("tf32", "f32"),
    ("cuda::std::complex<float>",): ("cf32",),
    ("cuda::std::complex<double>",): ("cf64",),
    ("bool",): ("u8", "s8", "bool"),
    ("char", "char4"): ("s8", "u8", "s4", "s2", "bool"),
    ("signed char",): ("s8", "s4", "s2"),
    ("unsigned char", "uchar4"): ("u8", "e4m3", "e5m2", "e8m0", "e2m1", "s4", "u4", "s2", "u2", "b1", "bool"),
    ("short",): ("s16",),
    ("unsigned short",): ("u16", "f16", "bf16"),
    ("int", "int2"): ("s32", "s4", "s2"),
    ("unsigned int", "uint2"): ("u32", "tf32", "e2m1", "s4", "u4", "s2", "u2", "b1"),
    ("long", "long long"): ("s64",),
    ("unsigned long", "unsigned long long"): ("u64", "b1"),
}
_HELD_BY = {each.cuda: (each.name,) for each in DTYPES.values()} | {
    name: held for names, held in _HOLDS.items() for name in names
}
_SCALAR_STRUCTS = ("f16", "bf16", "e4m3", "e5m2", "e8m0", "tf32", "cf32", "cf64")


class Misfit(Exception):
    """Why one argument does not suit its parameter."""


def check_arguments(launch: Launch, binary: Binary, specs: Mapping[str, TensorSpec]) -> None:
    args, parameters = launch.args[launch.hidden_args :], binary.parameters[launch.hidden_args :]
    name = "the functor" if launch.hidden_args else launch.build.entry
    signature = f"{name}({', '.join(parameter.type_name for parameter in parameters)})"
    if len(args) != len(parameters):
        taker = "launcher" if launch.build.is_launcher else "kernel"
        raise ConfigError(
            f"{launch.key}.args: {len(args)} are given, but the {taker} takes {len(parameters)}. "
            f"Give one for each parameter of {signature}"
        )
    for index, (argument, parameter) in enumerate(zip(args, parameters, strict=True)):
        try:
            _check(argument, parameter, specs)
        except Misfit as misfit:
            raise ConfigError(f"{launch.key}.args[{index}]: {misfit}. Change it to suit {signature}") from None


def _check(argument: Argument, parameter: Parameter, specs: Mapping[str, TensorSpec]) -> None:
    name = parameter.type_name
    match argument:
        case Scalar():
            size = len(scalar_bytes(argument, parameter))
        case Stream() if name not in (_STREAM, "void*"):
            raise Misfit(f"this is the stream, but the parameter is {name}")
        case Stream():
            return
        case Pointer(str(tensor)) if name == _STREAM:
            raise Misfit(f"{tensor} is a tensor, but the parameter is a cudaStream_t")
        case Pointer(tensor) | Ref(tensor) if tensor is not None and takes_ref(parameter):
            if not _same_ref(name, specs[tensor]):
                raise Misfit(f"{tensor} is a {ref_type(specs[tensor])}, but the parameter is {name}")
            size = size_of(Ref(tensor), specs)
        case Pointer() | PointerArray() if parameter.kind != "pointer":
            raise Misfit(f"this is a pointer, but the parameter is {name}")
        case Pointer(None):
            return
        case Pointer(str(tensor)):
            return _check_pointee(specs[tensor], name, depth=1)
        case PointerArray(pointers):
            for pointer in pointers:
                if pointer.tensor is not None:
                    _check_pointee(specs[pointer.tensor], name, depth=2)
            return
        case TensorMap() if parameter.kind == "pointer" and _element(name) not in _HELD_BY:
            return
        case _ if parameter.kind != "struct":
            raise Misfit(f"this is a struct passed by value, but the parameter is {name}")
        case _:
            size = size_of(argument, specs)
    if size != parameter.size:
        raise Misfit(f"it is {size} bytes, but {name} is {parameter.size}")


def takes_ref(parameter: Parameter) -> bool:
    return parameter.kind == "struct" and parameter.type_name.startswith("kb::TensorRef<")


def _same_ref(type_name: str, spec: TensorSpec) -> bool:
    element, _, rank = _element(type_name).removeprefix("kb::TensorRef<").rpartition(",")
    own = _HELD_BY.get(element.strip(), (spec.dtype.name,))[0]
    return spec.dtype.name in (own, element.strip()) and rank.strip(" >") == str(len(spec.extent))


def _element(type_name: str) -> str:
    """Without qualifiers, stars and libcu++'s inline namespace."""
    return " ".join(re.sub(r"\b(const|volatile|restrict|__restrict(__)?)\b|\*|__\d+::", "", type_name).split())


def _check_pointee(spec: TensorSpec, type_name: str, depth: int) -> None:
    held = _HELD_BY.get(_element(type_name))
    if held and type_name.count("*") != depth:
        given = f"{spec.name} is one tensor" if depth == 1 else "this is an array of pointers"
        raise Misfit(f"{given}, but the parameter is {type_name}")
    if held and spec.dtype.name not in held:
        raise Misfit(f"{spec.name} holds {spec.dtype.name}, but the parameter is {type_name}")


def scalar_bytes(scalar: Scalar, parameter: Parameter | None = None) -> bytes:
    """Raises Misfit for a value that the type cannot hold."""
    value = scalar.value
    own = dtype(scalar.dtype) if scalar.dtype else None
    taken = scalar_type(parameter) if parameter else None
    name = parameter.type_name if parameter else scalar.dtype
    if own and taken and own != taken:
        raise Misfit(f"this is {own.name}, but the parameter is {name}")
    if not (kind := own or taken):
        raise Misfit(f"{value} is a number, but the parameter is {name}" if name else f"{value} needs a type")
    if isinstance(value, complex) and kind.kind != "complex":
        raise Misfit(f"{value} is complex, but {name} is not")
    if kind.is_integer:
        low, high = (0, 1) if parameter and parameter.kind == "bool" else (kind.lowest, kind.highest)
        if not (low <= value.real <= high and value == int(value.real)):
            raise Misfit(f"{value} does not fit {name}, which holds whole numbers from {low} to {high}")
        return int(value.real).to_bytes(max(kind.bits // 8, 1), "little", signed=kind.kind == "signed")
    if any(kind.highest < abs(part) < math.inf for part in (value.real, value.imag)):
        raise Misfit(f"{value} does not fit {name}, whose largest value is {kind.highest:g}")
    if kind.name in ("f32", "f64"):
        return struct.pack("f" if kind.name == "f32" else "d", value)
    return convert(np.array([value], complex if kind.kind == "complex" else float), kind).tobytes()


def scalar_type(parameter: Parameter) -> DType | None:
    if prefix := {"signed": "s", "unsigned": "u", "bool": "u", "float": "f"}.get(parameter.kind):
        return DTYPES.get(f"{prefix}{8 * parameter.size}")
    if parameter.kind == "struct":
        for name in _HELD_BY.get(_element(parameter.type_name), ()):
            if name in _SCALAR_STRUCTS and DTYPES[name].bits == 8 * parameter.size:
                return DTYPES[name]
    return None


def alignment_of(argument: Argument, specs: Mapping[str, TensorSpec]) -> int:
    match argument:
        case Scalar():
            return len(scalar_bytes(argument))
        case Struct(fields):
            return max((alignment_of(field, specs) for field in fields), default=1)
        case Contents(tensor):
            return max(specs[tensor].dtype.bits // 8, 1)
        case TensorMap():
            return 64
    return POINTER_BYTES


def size_of(argument: Argument, specs: Mapping[str, TensorSpec]) -> int:
    match argument:
        case Scalar():
            return len(scalar_bytes(argument))
        case Struct():
            return struct_layout(argument, specs)[1]
        case Contents(tensor):
            return specs[tensor].nbytes
        case Ref(tensor):
            return len(TensorRef(0, specs[tensor]).pack())
        case TensorMap():
            return TENSOR_MAP_BYTES
    return POINTER_BYTES


def struct_layout(value: Struct, specs: Mapping[str, TensorSpec]) -> tuple[list[int], int]:
    """The fields' offsets and the size, by C's rules."""
    offsets, end = [], 0
    for field in value.fields:
        offsets.append(end + -end % alignment_of(field, specs))
        end = offsets[-1] + size_of(field, specs)
    return offsets, max(end + -end % alignment_of(value, specs), 1)
