"""A file whose writes never fail, as far as HDF5 can tell."""

import io
import os
from typing import Any


class DeferredErrorFile(io.RawIOBase):
    """After a failed write HDF5 cannot close the file, and crashes the process at exit.

    So what the disk refuses is held in memory, where HDF5 can read it back, until the owner calls `check` and gives up.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._position = 0
        self._error: OSError | None = None
        self._held: list[tuple[int, bytes]] = []

    def check(self) -> None:
        if self._error:
            raise self._error

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (os.fstat(self._descriptor).st_size if whence == os.SEEK_END else 0)
        return self._position

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        view = memoryview(data)
        if not self._error:
            try:
                write_at(self._descriptor, view, self._position)
            except OSError as error:
                self._error = error.with_traceback(None)  # its frames refer to HDF5's own buffer
        if self._error:
            self._held.append((self._position, bytes(view)))
        self._position += view.nbytes
        return view.nbytes

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self._position
        view[:] = os.pread(self._descriptor, len(view), start).ljust(len(view), b"\0")
        for position, data in self._held:
            first, last = max(position, start), min(position + len(data), start + len(view))
            if first < last:
                view[first - start : last - start] = data[first - position : last - position]
        self._position += len(view)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else size
        try:
            os.ftruncate(self._descriptor, size)
        except OSError as error:
            self._error = self._error or error
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            os.close(self._descriptor)


def write_at(descriptor: int, data: memoryview, position: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], position + written)
