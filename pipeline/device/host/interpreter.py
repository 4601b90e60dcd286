"""The PTX interpreter, through the functions of kernels/host/library.cpp."""

import ctypes
import json
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from ctypes import POINTER, c_char_p, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from pipeline.compiler.program import Binary
from pipeline.compiler.toolkit import header_folders
from pipeline.device.host.build import interpreter_library
from pipeline.device.protocol import Geometry, Work
from pipeline.errors import DeviceError, NotSupported

_MOST_CORES = 16
_observer: ContextVar[int | None] = ContextVar("observer", default=None)


class _Geometry(ctypes.Structure):
    """Geometry in core/machine.h."""

    _fields_ = (
        *((name, c_uint32 * 3) for name in ("grid", "block", "cluster")),
        *((name, c_uint32) for name in ("has_clusters", "is_cooperative", "overlaps", "shared_bytes")),
        *((name, c_uint32) for name in ("sm_count", "resident_blocks", "cores")),
    )


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(interpreter_library()))
    for name, result, *parameters in (
        ("message", c_char_p),
        ("load", c_void_p, c_char_p, c_char_p, POINTER(c_char_p), POINTER(c_char_p), ctypes.c_bool),
        ("unload", None, c_void_p),
        ("required_cluster", c_uint32, c_void_p, c_uint32),
        ("symbol", c_uint64, c_void_p, c_char_p, POINTER(c_uint64)),
        ("launch", ctypes.c_bool, c_void_p, POINTER(_Geometry), POINTER(c_char_p), POINTER(c_uint64), c_void_p),
        ("observe", c_void_p, c_char_p, c_void_p),
        ("report", c_char_p, c_void_p),
        ("announce", None, c_void_p, c_uint64, c_uint64, ctypes.c_bool),
        ("dismiss", None, c_void_p),
        ("add_allocation", None, c_uint64, c_uint64),
        ("remove_allocation", None, c_uint64),
    ):
        function = getattr(loaded, f"ptx_{name}")
        function.restype, function.argtypes = result, parameters
    return loaded


@contextmanager
def observing(kind: str, settings: ctypes.Structure | None = None) -> Iterator[Callable[[], Any]]:
    """An observer (core/observer.h) watches this thread's launches. Gives a call for its report so far."""
    handle = library().ptx_observe(kind.encode(), settings and ctypes.byref(settings))
    assert handle, f"no file of kernels/host defines the ObserverKind {kind}"
    token = _observer.set(handle)
    try:
        yield lambda: json.loads(library().ptx_report(handle).decode(errors="replace"))
    finally:
        _observer.reset(token)
        library().ptx_dismiss(handle)


def announce(address: int, nbytes: int, writes: bool) -> None:
    """Tells this thread's observer of a copy or a memset."""
    if handle := _observer.get():
        library().ptx_announce(handle, address or 0, nbytes, writes)


class Program:
    """A kernel, decoded with all that it calls."""

    def __init__(self, binary: Binary, spaces_shared: bool = False) -> None:
        folders = _strings(map(os.fsencode, header_folders()))
        symbols = _strings(map(str.encode, binary.lowered_symbols.values()))
        ptx, entry = binary.path.read_bytes(), binary.lowered_name.encode()
        self._handle = library().ptx_load(ptx, entry, folders, symbols, spaces_shared)
        if not self._handle:
            raise NotSupported(f"the host device cannot run {_message()}. Run this kernel on a GPU.")
        weakref.finalize(self, library().ptx_unload, self._handle).atexit = False
        self._one_launch = threading.Lock()
        x, y, z = (library().ptx_required_cluster(self._handle, axis) for axis in range(3))
        self.required_cluster = (x, y, z) if x else None

    def symbol(self, lowered_name: str) -> tuple[int, int]:
        size = c_uint64()
        return library().ptx_symbol(self._handle, lowered_name.encode(), size), size.value

    def bind(self, geometry: Geometry, arguments: Sequence[bytes], sm_count: int, resident_blocks: int) -> Work:
        request = _Geometry(
            *map(tuple, (geometry.grid, geometry.block, geometry.cluster or (1, 1, 1))),
            *(geometry.cluster is not None, geometry.cooperative, geometry.overlap, geometry.shared_bytes),
            *(sm_count, resident_blocks, min(len(os.sched_getaffinity(0)), _MOST_CORES)),
        )
        values, sizes = _strings(arguments), (c_uint64 * len(arguments))(*map(len, arguments))

        def launch() -> None:
            with self._one_launch:
                if not library().ptx_launch(self._handle, request, values, sizes, _observer.get()):
                    raise DeviceError(_message())

        return launch


def _strings(texts: Iterable[bytes]) -> ctypes.Array[c_char_p]:
    until_null = [*map(bytes, texts), None]
    return (c_char_p * len(until_null))(*until_null)


def _message() -> str:
    return library().ptx_message().decode(errors="replace")
