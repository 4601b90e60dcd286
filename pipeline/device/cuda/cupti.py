"""CUPTI, through ctypes: NVIDIA's Python bindings lack its range profiler."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p
from functools import cache
from typing import Any

from cuda import pathfinder

from pipeline.compiler.toolkit import IS_CUDA_12
from pipeline.errors import NotSupported

_PERMISSION = (
    "this user may not read them. Run as root, give a container --cap-add=SYS_ADMIN, or load the nvidia module with "
    "NVreg_RestrictProfilingToAdminUsers=0"
)
_IN_USE = "another profiler, such as Nsight or DCGM, is using the GPU. End it, or pause it with dcgmi profile --pause"
_CAUSES = {26: _IN_USE, 35: _PERMISSION, 39: _IN_USE, 40: "the virtual machine's host must allow profiling"}

_OWNED = (ctypes.Array, ctypes.Structure)
_PROFILER, _HOST, _SIZE, _DATA = ("profiler", c_void_p), ("host", c_void_p), ("size", c_size_t), ("data", c_void_p)
_CONTEXT = ("context", c_void_p)
_NAMES = (("names", c_void_p), ("count", c_size_t))
_NAMES_FOUND = ("names", ctypes.POINTER(c_char_p))
# Each function takes one struct. These are the fields that follow its size and a null pointer.
_FIELDS: dict[str, Sequence[tuple[str, Any]]] = {
    "ProfilerInitialize": (),
    "ProfilerDeInitialize": (),
    "DeviceGetChipName": (("ordinal", c_size_t), ("chip", c_char_p)),
    "ProfilerGetCounterAvailability": (_CONTEXT, _SIZE, _DATA),
    "ProfilerHostInitialize": (("kind", c_int), ("chip", c_char_p), ("available", c_void_p), _HOST),
    "ProfilerHostGetMetricProperties": (
        *(_HOST, ("name", c_char_p), ("description", c_char_p)),
        *(("part", c_char_p), ("unit", c_char_p), ("kind", c_int)),
    ),
    "ProfilerHostGetBaseMetrics": (_HOST, ("kind", c_int), _NAMES_FOUND, ("count", c_size_t)),
    "ProfilerHostGetSubMetrics": (_HOST, ("kind", c_int), ("name", c_char_p), ("count", c_size_t), _NAMES_FOUND),
    "ProfilerHostConfigAddMetrics": (_HOST, *_NAMES),
    "ProfilerHostGetConfigImageSize": (_HOST, _SIZE),
    "ProfilerHostGetConfigImage": (_HOST, _SIZE, _DATA),
    "ProfilerHostEvaluateToGpuValues": (_HOST, _DATA, _SIZE, ("range", c_size_t), *_NAMES, ("values", c_void_p)),
    "RangeProfilerEnable": (_CONTEXT, _PROFILER),
    "RangeProfilerDisable": (_PROFILER,),
    "RangeProfilerGetCounterDataSize": (_PROFILER, *_NAMES, ("ranges", c_size_t), ("nodes", c_uint32), _SIZE),
    "RangeProfilerCounterDataImageInitialize": (_PROFILER, _SIZE, _DATA),
    "RangeProfilerSetConfig": (
        *(_PROFILER, ("config_size", c_size_t), ("config", c_void_p), _SIZE, _DATA, ("range_mode", c_int)),
        *(("replay_mode", c_int), ("ranges", c_size_t), ("levels", c_uint16), ("first_level", c_uint16)),
        *(("first_pass", c_size_t), ("level", c_uint16)),
    ),
    "RangeProfilerStart": (_PROFILER,),
    "RangeProfilerPushRange": (_PROFILER, ("name", c_char_p)),
    "RangeProfilerPopRange": (_PROFILER,),
    "RangeProfilerStop": (_PROFILER, ("next_pass", c_size_t), ("level", c_size_t), ("is_done", c_uint8)),
    "RangeProfilerDecodeData": (_PROFILER, ("dropped", c_size_t)),
    "RangeProfilerGetCounterDataInfo": (_DATA, _SIZE, ("ranges", c_size_t)),
    **{f"PCSampling{step}": (_CONTEXT,) for step in ("Enable", "Disable", "Start", "Stop")},
    "PCSamplingGetNumStallReasons": (_CONTEXT, ("count", c_void_p)),
    "PCSamplingGetStallReasons": (_CONTEXT, ("count", c_size_t), ("indices", c_void_p), ("names", c_void_p)),
    "PCSamplingSetConfigurationAttribute": (_CONTEXT, ("count", c_size_t), ("settings", c_void_p)),
    "PCSamplingGetData": (_CONTEXT, _DATA),
}


@cache
def library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cupti").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        release = "12.9" if IS_CUDA_12 else "13.0"
        raise NotSupported(f'CUPTI was not found. Run: pip install "cuda-toolkit[cupti]=={release}.*"') from None


def call(function: str, *arguments: object) -> None:
    if status := getattr(library(), f"cupti{function}")(*arguments):
        name = c_char_p()
        library().cuptiGetResultString(status, byref(name))
        cause = _CAUSES.get(status, f"CUPTI refused this GPU or driver, in cupti{function}. See whether ncu works here")
        raise NotSupported(f"{cause} ({(name.value or b'').decode()})")


def request(function: str, **fields: object) -> Any:
    """Calls a function of the profiler, and returns its struct. An array or a struct stands for its address."""
    struct = _struct(function)
    last = getattr(struct, struct._fields_[-1][0])
    values = {name: ctypes.addressof(each) if isinstance(each, _OWNED) else each for name, each in fields.items()}
    parameters = struct(last.offset + last.size, **values)
    call(function, byref(parameters))
    return parameters


@cache
def _struct(function: str) -> Any:
    fields = [("struct_size", c_size_t), ("private", c_void_p), *_FIELDS[function]]
    return type(function, (ctypes.Structure,), {"_fields_": fields})
