"""Keeps every other kernelbed process on this machine off a GPU while a case is timed on it."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class GpuLock:
    """Untimed cases share the GPU; a timed one has it alone. The system frees the lock when its holder dies."""

    def __init__(self, uuid: str) -> None:
        stem = Path(tempfile.gettempdir()) / f"kernelbed-gpu-{uuid}"
        self._gpu = _open_for_all_users(stem.with_suffix(".lock"))
        self._turnstile = _open_for_all_users(stem.with_suffix(".queue"))

    @contextmanager
    def held(self, alone: bool) -> Iterator[None]:
        # Without the turnstile, a sweep would take the lock back before a waiting process woke up.
        fcntl.flock(self._turnstile, fcntl.LOCK_EX)
        fcntl.flock(self._gpu, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        fcntl.flock(self._turnstile, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(self._gpu, fcntl.LOCK_UN)


def _open_for_all_users(path: Path) -> int:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY)  # Linux refuses O_CREAT on another user's file in /tmp
    os.fchmod(descriptor, 0o444)
    return descriptor
