"""Keeps from HDF5 the one kind of damage that it does not notice.

Strings lie in "global heap collections", which have no checksum. HDF5 steps through one by the sizes of its objects,
and never ends if it meets a size of zero. It holds the interpreter meanwhile, so not even Ctrl-C gets through.
"""

import io
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SIGNATURE = b"GCOL\x01\0\0\0"
_HEADER = struct.Struct("<H6xQ")  # of an object: its index and its size. The collection's own has its size there too.
_SMALLEST_HEAP = 4096
_BYTES_BETWEEN_CALLS = 1 << 15
_LOST_SECTOR = bytes(512)


class HeapCheckedFile(io.FileIO):
    """Checks each collection when HDF5 first reads it. Through a file object, HDF5 also takes no lock of its own."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.size = os.fstat(self.fileno()).st_size
        self.bytes_read = 0
        self.on_read: Callable[[], None] | None = None  # called now and then; may raise, to stop a long copy
        self._checked: set[int] = set()

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self.bytes_read += count
        if count >= _SMALLEST_HEAP:
            self._check(bytes(memoryview(buffer)[: _HEADER.size]), self.tell() - count)
        if self.on_read and self.bytes_read % _BYTES_BETWEEN_CALLS < count:
            self.on_read()
        return count

    def _check(self, header: bytes, start: int) -> None:
        if header.startswith(_SIGNATURE) and start not in self._checked:
            if not _is_whole(os.pread(self.fileno(), min(_HEADER.unpack(header)[1], self.size), start)):
                raise ValueError(f"the text at byte {start:,} is lost")
            self._checked.add(start)


def _is_whole(heap: bytes) -> bool:
    at, last = _HEADER.size, len(heap) - _HEADER.size
    while at <= last:
        index, size = _HEADER.unpack_from(heap, at)
        if index == 0:  # the free space, which comes last and counts its own header
            return at + size == len(heap) and heap.find(_LOST_SECTOR, 0, at) < 0
        at += _HEADER.size + size + -size % 8
    return at <= len(heap) and _LOST_SECTOR not in heap
