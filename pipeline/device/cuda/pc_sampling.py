"""Where a kernel's warps spend their time: the GPU notes one warp's instruction and state every few cycles."""

import ctypes
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from ctypes import POINTER, addressof, c_char_p, c_size_t, c_uint32, c_uint64
from functools import cache
from typing import NamedTuple

from cuda.bindings import driver as cu

from pipeline.compiler.toolkit import header_folders
from pipeline.device.cuda.cupti import call, request
from pipeline.device.cuda.driver import check
from pipeline.device.protocol import Work
from pipeline.errors import NotSupported

_PERIOD, _REASONS, _HARDWARE_BYTES, _START_AND_STOP, _BUFFER = 1, 2, 4, 6, 8
_REASON_PREFIX = "smsp__pcsamp_warps_issue_stalled_"
_PLACES_A_READ, _MOST_REASONS, _NAME_BYTES = 2048, 64, 128
_INSTRUCTION_BYTES = 16


class Sample(NamedTuple):
    function: str
    offset: int  # of the instruction that the warp was waiting to issue
    reason: str


class _Setting(ctypes.Structure):
    _fields_ = (("key", c_uint32), ("status", c_uint32), ("words", c_uint64 * 3))


class _Place(ctypes.Structure):
    _fields_ = (
        *(("size", c_size_t), ("cubin", c_uint64), ("offset", c_uint64), ("index", c_uint64), ("function", c_char_p)),
        *(("reasons", c_size_t), ("counts", POINTER(c_uint32 * 2)), ("call", c_uint32)),
    )


class _Buffer(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("size", "room", "samples", "dropped", "filled", "left", "range")),
        *(("places", POINTER(_Place)), ("other_samples", c_uint64), ("has_overflowed", ctypes.c_uint8)),
    )


def sample(work: Work, period_log2: int) -> Counter[Sample]:
    """How often each state was seen, in any kernel."""
    context = int(check(cu.cuCtxGetCurrent()))
    request("PCSamplingEnable", context=context)
    try:
        reasons = _reasons(context)
        _configure(context, min(max(period_log2, 5), 31), reasons)
        request("PCSamplingStart", context=context)
        work()
        check(cu.cuCtxSynchronize())
        request("PCSamplingStop", context=context)
        seen = Counter[Sample]()
        for place in _places(context):
            for reason, count in place.counts[: place.reasons]:
                seen[Sample((place.function or b"").decode(), place.offset, reasons[reason])] += count
        return seen
    finally:
        with suppress(NotSupported):  # a fault in the kernel is the thing to report
            request("PCSamplingDisable", context=context)


def _configure(context: int, period_log2: int, reasons: Collection[int]) -> None:
    indices, own = (c_uint32 * len(reasons))(*reasons), _buffer("CUPTI's own")
    own.filled = own.left = 0
    values = {
        _PERIOD: [period_log2],
        _REASONS: [len(indices), addressof(indices)],
        _HARDWARE_BYTES: [64 << 20],
        _START_AND_STOP: [1],
        _BUFFER: [addressof(own)],
    }
    settings = (_Setting * len(values))(*(_Setting(key, 0, tuple(words)) for key, words in values.items()))
    request("PCSamplingSetConfigurationAttribute", context=context, count=len(settings), settings=settings)


def _reasons(context: int) -> dict[int, str]:
    count = (c_size_t * 1)()
    request("PCSamplingGetNumStallReasons", context=context, count=count)
    indices, texts = (c_uint32 * count[0])(), (ctypes.c_char * _NAME_BYTES * count[0])()
    names = (ctypes.c_void_p * count[0])(*map(addressof, texts))
    request("PCSamplingGetStallReasons", context=context, count=count[0], indices=indices, names=names)
    named = zip(indices, (ctypes.string_at(text).decode() for text in texts), strict=True)
    return {
        index: name.removeprefix(_REASON_PREFIX)
        for index, name in named
        if name.startswith(_REASON_PREFIX) and not name.endswith("_not_issued")
    }


def _places(context: int) -> Iterator[_Place]:
    buffer = _buffer("to read from")
    while True:
        request("PCSamplingGetData", context=context, data=buffer)
        yield from buffer.places[: buffer.filled]
        if not buffer.left:
            return


@cache
def _buffer(purpose: str) -> _Buffer:
    """Reading into CUPTI's own gives nothing."""
    places = (_Place * _PLACES_A_READ)()
    for place in places:
        place.size, place.counts = ctypes.sizeof(_Place), (c_uint32 * 2 * _MOST_REASONS)()
    return _Buffer(ctypes.sizeof(_Buffer), _PLACES_A_READ, places=places)


class _Correlation(ctypes.Structure):
    _fields_ = (
        *(("size", c_size_t), ("cubin", c_char_p), ("function", c_char_p), ("cubin_size", c_size_t)),
        *(("line", c_uint32), ("offset", c_uint64), ("file", c_char_p), ("folder", c_char_p)),
    )


def source_line(cubins: Sequence[bytes], sample: Sample) -> str | None:
    """None if the sample is of some other kernel. A library's line gives way to the user's line before it."""
    function, libraries = sample.function.encode(), (*map(str, header_folders()), "/dev/null")
    for cubin in (cubin for cubin in cubins if b".text.%b\0" % function in cubin):
        for offset in range(sample.offset, -1, -_INSTRUCTION_BYTES):
            found = _Correlation(ctypes.sizeof(_Correlation), cubin, function, len(cubin), offset=offset)
            call("GetSassToSourceCorrelation", ctypes.byref(found))
            path = os.fsdecode(os.path.join(found.folder or b"", found.file or b""))  # noqa: PTH118
            if found.line and "__nv_" not in path and not path.startswith(libraries):
                return f"{path}:{found.line}"
        return "a library's lines"
    return None
