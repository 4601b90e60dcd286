"""The parent's end of one worker."""

from collections import deque
from dataclasses import replace
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Generic, TypeVar

from pipeline.errors import ConfigError, KernelbedError, Status
from pipeline.results.record import Outcome
from pipeline.sweep.child import Child
from pipeline.sweep.deadline import SHARED_BYTES, Deadline, Wait
from pipeline.sweep.worker import Order

if TYPE_CHECKING:
    from pipeline.device.protocol import DeviceFacts
    from pipeline.stages.sanitize import Deferred

Tag = TypeVar("Tag")


class WorkerProcess(Generic[Tag]):
    """Starts at once, so its imports overlap the parent's work. It needs `open` before any order."""

    def __init__(self) -> None:
        self.orders: deque[tuple[Tag, Order]] = deque()  # sent and unanswered
        self.has_ended = False
        self.deferred: Deferred | None = None  # by the order that is running, or was just answered
        self._is_open = False
        self._provisional: Outcome | None = None  # of the oldest order
        with TemporaryFile(buffering=0) as shared:
            shared.write(bytes(SHARED_BYTES))
            self.deadline = Deadline(shared.fileno())
            self._child = Child("pipeline.sweep.worker", shared.fileno())
        self.connection = self._child.connection

    def open(self, facts: "DeviceFacts") -> None:
        self._child.send(facts)

    def send(self, tag: Tag, order: Order) -> None:
        self.orders.append((tag, order))
        self._child.send(order)

    def collect(self) -> tuple[Tag, Outcome | ConfigError] | None:
        """The oldest order's result, if it has one. Never waits for a case."""
        # Read first: with no reply waiting, they can only concern the oldest order.
        overdue, has_exited = self.deadline.overdue(), self._child.has_exited
        if not self.connection.poll():
            if has_exited:  # a process that it forked holds the connection open
                return self._report_death()
            return self._time_out(overdue) if overdue else None
        try:
            reply = self.connection.recv()
        except (EOFError, OSError):
            return self._report_death()
        if isinstance(reply, Exception):
            raise reply
        if reply.deferred:
            self.deferred = reply.deferred
            return self.collect()
        if reply.result is None:
            self._is_open = True
            return None
        self._provisional = reply.result if reply.is_provisional else None
        if reply.is_provisional:
            return self.collect()
        self.has_ended = reply.is_last
        return self.orders.popleft()[0], reply.result

    def kill(self) -> None:
        self.has_ended = True
        self._child.kill()

    def join(self) -> None:
        self.has_ended = True
        self._child.join()

    def _time_out(self, wait: Wait) -> tuple[Tag, Outcome]:
        self.kill()
        return self.orders.popleft()[0], self._provisional or Outcome(Status.TIMEOUT, str(wait.timed_out()))

    def _report_death(self) -> tuple[Tag, Outcome] | None:
        """The orders that are left go to the next worker."""
        self.has_ended = True
        if not self.orders:
            return None
        tag, order = self.orders.popleft()
        if self._child.was_killed_from_outside() and not order.is_retry:
            self.orders.appendleft((tag, replace(order, is_retry=True)))
            return None
        ending = f"the worker process {self._child.describe_ending()}"
        if not self._is_open:
            raise KernelbedError(f"device: {ending} while opening the device.")
        ending += ", on the second try" if order.is_retry else ""
        return tag, self._provisional or Outcome(Status.RUNTIME_ERROR, ending)
