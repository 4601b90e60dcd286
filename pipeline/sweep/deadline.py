"""The moment by which the kernel under test must end, in memory that a worker shares with its parent."""

import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIZE = 8
_NONE = 0.0


class Deadline:
    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, _SIZE)
        self._moment = memoryview(mmap.mmap(descriptor, _SIZE)).cast("d")
        self.allowed_s = 0.0

    @contextmanager
    def watch(self) -> Iterator[None]:
        outer = self._moment[0]
        self._moment[0] = time.monotonic() + self.allowed_s
        try:
            yield
        finally:
            self._moment[0] = outer

    @property
    def has_passed(self) -> bool:
        now = time.monotonic()
        return _NONE < self._moment[0] < now
