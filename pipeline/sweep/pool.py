"""Calls that run beside the parent's loop, in processes that can be killed."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from pipeline.errors import KernelbedError
from pipeline.sweep.child import Child, connect
from pipeline.sweep.deadline import Wait

Answer = TypeVar("Answer")


class ChildDied(Exception):
    """Its text says how."""


class Pool:
    """A thread for each job. One that needs a process waits for it, and the process is kept for the next."""

    def __init__(self, size: int, on_done: Callable[[object], None]) -> None:
        self.niceness = 0  # of the processes that start from now on
        self._on_done = on_done
        self._threads = ThreadPoolExecutor(size)
        self._lock = threading.Lock()
        self._idle: list[Child] = []
        self._busy: dict[Child, Wait] = {}  # oldest first
        self._is_stopped = False

    def longest_wait(self) -> Wait | None:
        with self._lock:
            return next(iter(self._busy.values()), None)

    def stop(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_stopped = True
            for child in (*self._idle, *self._busy):
                child.kill()

    def join(self) -> None:
        self._threads.shutdown()
        while self._idle:
            self._idle.pop().join()

    def _in_thread(self, function: Callable[..., Answer], *arguments: Any) -> Future[Answer]:
        future = self._threads.submit(function, *arguments)
        future.add_done_callback(self._on_done)
        return future

    def _in_process(self, call: Callable[[], Answer], wait: Wait, may_retry: bool = True) -> Answer:
        child, has_answered = self._take_child(wait), False
        try:
            child.send(call)
            child.connection.recv()  # it has started: its imports do not count against the limit
            if not child.connection.poll(wait.limit_s if math.isfinite(wait.limit_s) else None):
                raise wait.timed_out()
            answer, has_answered = child.connection.recv(), True
        except (EOFError, OSError):
            if not (may_retry and child.was_killed_from_outside()):
                raise ChildDied(child.describe_ending()) from None
        finally:
            self._release_child(child, is_sound=has_answered)
        if not has_answered:
            return self._in_process(call, wait, may_retry=False)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _take_child(self, wait: Wait) -> Child:
        with self._lock:
            if self._is_stopped:
                raise CancelledError
            child = self._idle.pop() if self._idle else self._new_child()
            self._busy[child] = wait
        return child

    def _new_child(self) -> Child:
        child = Child(__name__)
        child.renice(self.niceness)
        return child

    def _release_child(self, child: Child, is_sound: bool) -> None:
        with self._lock:
            del self._busy[child]
            if is_sound:
                self._idle.append(child)
        if not is_sound:
            child.join()


def main(socket: int) -> None:
    with connect(socket) as connection, suppress(EOFError, ConnectionError):
        while True:
            call = connection.recv()
            connection.send(None)
            try:
                connection.send(call())
            except (KernelbedError, OSError) as error:
                connection.send(error)
