"""Keeps every other kernelbed process on this machine off a GPU while a case is timed on it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.errors import KernelbedError


class GpuLock:
    """Untimed cases share the GPU; a timed one has it alone. The system frees the lock when its holder dies."""

    def __init__(self, uuid: str) -> None:
        # Not $TMPDIR, which differs between users and between jobs.
        self._stem = Path(os.environ.get("KERNELBED_LOCKS") or "/tmp", f"kernelbed-gpu-{uuid}")

    @contextmanager
    def held(self, alone: bool) -> Iterator[None]:
        # Without the turnstile, a sweep would take the lock back before a waiting process woke up.
        turnstile = _lock(self._stem.with_suffix(".turnstile"), fcntl.LOCK_EX)
        try:
            gpu = _lock(self._stem.with_suffix(".use"), fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        finally:
            os.close(turnstile)
        try:
            yield
        finally:
            fcntl.flock(gpu, fcntl.LOCK_UN)  # closing is not enough if a reference has forked
            os.close(gpu)


def _lock(path: Path, kind: int) -> int:
    """Opens the file anew, as a cleaner may have removed it; and for writing, without which NFS refuses LOCK_EX."""
    try:
        if not path.exists():
            _create_for_all_users(path)
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)  # Linux refuses O_CREAT on another user's file in /tmp
        fcntl.flock(descriptor, kind)
    except OSError as error:
        raise KernelbedError(
            f"{path}: the GPU's lock cannot be taken ({error.strerror}). "
            "Set KERNELBED_LOCKS to a local folder that every user of this machine can write to."
        ) from None
    return descriptor


def _create_for_all_users(path: Path) -> None:
    umask = os.umask(0)
    try:
        with suppress(FileExistsError):
            path.touch(0o666, exist_ok=False)
    finally:
        os.umask(umask)
