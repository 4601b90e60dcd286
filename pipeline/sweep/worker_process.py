"""The parent's end of one worker."""

import os
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from multiprocessing import Pipe
from typing import TYPE_CHECKING, Generic, TypeVar

from pipeline.errors import ConfigError, KernelbedError, Status
from pipeline.results.record import Outcome
from pipeline.sweep.deadline import Deadline
from pipeline.sweep.worker import Order

if TYPE_CHECKING:
    from pipeline.device.protocol import DeviceFacts

Tag = TypeVar("Tag")

_CAUSES = {
    signal.SIGSEGV: "an illegal address",
    signal.SIGBUS: "an illegal or misaligned address",
    signal.SIGILL: "a trap",
    signal.SIGTRAP: "a trap",
    signal.SIGABRT: "a trap or a failed assertion",
    signal.SIGFPE: "an integer division by zero",
    signal.SIGKILL: "most often a lack of memory",
}


class WorkerProcess(Generic[Tag]):
    """Starts at once, so its imports overlap the parent's work. It needs `open` before any order."""

    def __init__(self) -> None:
        self.orders: deque[tuple[Tag, Order]] = deque()  # sent and unanswered
        self.has_ended = False
        self._is_open = False
        self.connection, theirs = Pipe()
        memory = os.memfd_create("kernelbed-deadline")
        self._deadline = Deadline(memory)
        descriptors = (theirs.fileno(), memory)
        # A fresh interpreter never imports the caller's __main__, and its own session keeps Ctrl-C from it.
        start = "from pipeline.sweep.worker import main; main()"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", start, *map(str, (os.getpid(), *descriptors))],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        theirs.close()
        os.close(memory)

    def open(self, facts: "DeviceFacts") -> None:
        self._send(facts)

    def send(self, tag: Tag, order: Order) -> None:
        self.orders.append((tag, order))
        self._send(order)

    def collect(self) -> tuple[Tag, Outcome | ConfigError] | None:
        """The oldest order's result, if it has one. Never waits for a case."""
        is_late = self._deadline.has_passed  # read first: with no reply waiting, it can only be the oldest order's
        if not self.connection.poll():
            return self._time_out() if is_late else None
        try:
            reply = self.connection.recv()
        except (EOFError, OSError):
            return self._report_death()
        if isinstance(reply, Exception):
            raise reply
        if reply.result is None:
            self._is_open = True
            return None
        self.has_ended = reply.is_last
        return self.orders.popleft()[0], reply.result

    def kill(self) -> None:
        self.has_ended = True
        self._process.kill()

    def join(self) -> None:
        self.kill()
        self._process.wait()
        self.connection.close()

    def _send(self, message: object) -> None:
        with suppress(ConnectionError):  # `collect` will find out how it died
            self.connection.send(message)

    def _time_out(self) -> tuple[Tag, Outcome]:
        self.kill()
        tag, order = self.orders.popleft()
        message = (
            f"the kernel was still running after {order.timeout_s:g} s\n"
            "Look for an endless loop or a barrier that some threads miss, or raise device.timeout_s."
        )
        return tag, Outcome(Status.TIMEOUT, message)

    def _report_death(self) -> tuple[Tag, Outcome] | None:
        self.has_ended = True
        ending = _describe_ending(self._process.wait())
        if not self._is_open:
            raise KernelbedError(f"device: the worker process {ending} while opening the device.")
        if not self.orders:
            return None
        return self.orders.popleft()[0], Outcome(Status.RUNTIME_ERROR, f"the worker process {ending}")


def _describe_ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    number = signal.Signals(-status)
    return f"was ended by {number.name} ({_CAUSES.get(number) or signal.strsignal(number)})"
