"""What a run is waiting for, and until when."""

import math
import mmap
import re
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from pipeline.errors import CaseError, Status

if TYPE_CHECKING:
    from pipeline.config.schema import Config

KERNEL_LIMIT, REFERENCE_LIMIT, COMPILE_LIMIT = "device.timeout_s", "verify.timeout_s", "kernel.compile_timeout_s"
_SUSPECTS = {
    KERNEL_LIMIT: "an endless loop or a barrier that some threads miss",
    REFERENCE_LIMIT: "an endless loop or a wait in it",
    COMPILE_LIMIT: "runaway templates, unrolling or loops",
}
_LAYOUT = struct.Struct("ddd32s456s")
_BLAME = struct.Struct("128s")
SHARED_BYTES = _LAYOUT.size + _BLAME.size


class TimedOut(CaseError):
    status = Status.TIMEOUT


class Wait(NamedTuple):
    activity: str  # "the reference ref.py:f"
    since: float  # on the monotonic clock
    key: str = ""  # of its limit, if it has one
    limit_s: float = math.inf

    def timed_out(self) -> TimedOut:
        return TimedOut(
            f"{self.activity} was still running after {self.limit_s:g} s ({self.key})\n"
            f"Look for {_SUSPECTS[self.key]}, or raise {self.key}."
        )


def has_more_time(cause: str, config: "Config") -> bool:
    """Whether `cause` is the first line of a timeout whose limit this config has raised."""
    found = re.search(r"was still running after (\S+) s \((\S+)\)$", cause)
    return bool(found and found[2] in _SUSPECTS and float(f"{attrgetter(found[2])(config):g}") > float(found[1]))


class Deadline:
    """A worker's current wait, in a file of SHARED_BYTES that it maps along with its parent."""

    def __init__(self, descriptor: int) -> None:
        shared = memoryview(mmap.mmap(descriptor, SHARED_BYTES))
        self._memory, self._blame = shared[: _LAYOUT.size], shared[_LAYOUT.size :]

    @contextmanager
    def waiting(self, activity: str, key: str = "", limit_s: float = math.inf) -> Iterator[None]:
        outer, now = bytes(self._memory), time.monotonic()
        # The end has a field of its own, so that a read during this write cannot mix two waits into an earlier one.
        self._memory[:] = _LAYOUT.pack(now + limit_s, now, limit_s, key.encode(), activity.encode(errors="replace"))
        try:
            yield
        finally:
            self._memory[:] = outer

    @contextmanager
    def blaming(self, baseline: str) -> Iterator[None]:
        """The blame stays if an exception gets out, since that ends the worker."""
        _BLAME.pack_into(self._blame, 0, baseline.encode())
        yield
        _BLAME.pack_into(self._blame, 0, b"")

    def blamed(self) -> str:
        return bytes(self._blame).rstrip(b"\0").decode()

    def current(self) -> Wait | None:
        end, since, limit_s, *texts = _LAYOUT.unpack(bytes(self._memory))
        key, activity = (text.rstrip(b"\0").decode(errors="ignore") for text in texts)
        return Wait(activity, since, key, limit_s) if end else None

    def overdue(self) -> Wait | None:
        now = time.monotonic()
        if not 0 < struct.unpack_from("d", self._memory)[0] < now:
            return None
        wait = self.current()
        return wait if wait and wait.since + wait.limit_s < now else None  # it may have ended this instant
