"""When each kernel, copy and memset began and ended on the GPU, as CUPTI records it."""

import ctypes
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_size_t, c_uint32, c_void_p
from typing import NamedTuple

from pipeline.device.cuda.cupti import call, library

_COPY, _MEMSET, _KERNEL = 1, 2, 10
# The fields that are read lie at the same places in every release: kind, start, end and the number of the call;
# then a kernel's name, and its node in a graph.
_TRANSFER, _LAUNCH = struct.Struct("I12xQQ12xI"), struct.Struct("I12xQQ60xI8xP32xQ")
_BUFFER_BYTES = 1 << 20
_FLUSH_ALL = 1

_libc = ctypes.CDLL(None)
_libc.malloc.restype = c_void_p


class Span(NamedTuple):
    call: int  # rises with each call of the driver; a graph's nodes share one
    start_ns: int
    end_ns: int
    kernel: bytes = b""
    is_in_graph: bool = False


_finished: list[Span] = []


@contextmanager
def tracing() -> Iterator[list[Span]]:
    """The list is filled on leaving, in the order of the calls. The work must have ended by then."""
    spans: list[Span] = []
    _finished.clear()
    call("Subscribe", byref(subscriber := c_void_p()), None, None)  # refused while another profiler has the process
    with ExitStack() as enabled:
        enabled.callback(library().cuptiUnsubscribe, subscriber)
        call("ActivityRegisterCallbacks", _lend_buffer, _read_buffer)
        for kind in (_KERNEL, _COPY, _MEMSET):
            call("ActivityEnable", kind)
            enabled.callback(library().cuptiActivityDisable, kind)
        enabled.callback(library().cuptiActivityFlushAll, _FLUSH_ALL)
        yield spans
    spans += sorted(_finished)


@ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
def _lend_buffer(buffer: ctypes.Array, size: ctypes.Array, most_records: ctypes.Array) -> None:
    buffer[0], size[0], most_records[0] = _libc.malloc(_BUFFER_BYTES), _BUFFER_BYTES, 0


@ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)
def _read_buffer(context: int, stream: int, buffer: int, size: int, used: int) -> None:
    record = c_void_p()
    while not library().cuptiActivityGetNextRecord(c_void_p(buffer), c_size_t(used), byref(record)):
        kind, start, end, number = _TRANSFER.unpack(ctypes.string_at(record, _TRANSFER.size))
        if kind in (_COPY, _MEMSET):
            _finished.append(Span(number, start, end))
        elif kind == _KERNEL:
            _, _, _, number, name, node = _LAUNCH.unpack(ctypes.string_at(record, _LAUNCH.size))
            _finished.append(Span(number, start, end, ctypes.string_at(name), bool(node)))
    _libc.free(c_void_p(buffer))
