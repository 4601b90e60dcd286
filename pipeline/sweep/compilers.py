"""Compiling ahead on every core. NVRTC cannot be interrupted, so it runs in processes that can be killed."""

import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.compiler import cache
from pipeline.errors import CompileError, KernelbedError
from pipeline.sweep.child import Child, connect
from pipeline.sweep.deadline import COMPILE_LIMIT, Wait

if TYPE_CHECKING:
    from pipeline.compiler.program import Binary, Build
    from pipeline.device.protocol import DeviceFacts

Job = tuple["Build", "DeviceFacts", dict[Path, str] | None]  # the arguments of compile_kernel

CORES = len(os.sched_getaffinity(0))
REMEMBERED_BUILDS = 1024


class Compilers:
    """A thread for each core looks in the cache, and on a miss waits for a process, which is kept for the next."""

    def __init__(self, on_done: Callable[[object], None]) -> None:
        self._on_done = on_done
        self._threads = ThreadPoolExecutor(CORES, "compile")
        self._futures: dict[object, Future[Binary]] = {}  # least recently used first
        self._lock = threading.Lock()
        self._idle: list[Child] = []
        self._busy: dict[Child, Wait] = {}  # oldest first
        self._is_stopped = False

    def submit(
        self, build: "Build", facts: "DeviceFacts", files: dict[Path, str] | None = None, limit_s: float = math.inf
    ) -> "Future[Binary]":
        key = (build, facts, files and tuple(files.items()), limit_s)
        future = self._futures.pop(key, None)
        if future is None or (files and _was_evicted(future)):
            future = self._threads.submit(self._find_or_compile, (build, facts, files), limit_s)
            future.add_done_callback(self._on_done)
        self._futures[key] = future
        if len(self._futures) > REMEMBERED_BUILDS:
            del self._futures[next(iter(self._futures))]
        return future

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

    def _find_or_compile(self, job: Job, limit_s: float) -> "Binary":
        from pipeline.compiler.compile import find_compiled

        return find_compiled(*job) or self._compile(job, limit_s)

    def _compile(self, job: Job, limit_s: float, may_retry: bool = True) -> "Binary":
        wait = Wait(f"the compilation of {job[0].source.name}", time.monotonic(), COMPILE_LIMIT, limit_s)
        child, answer = self._take_child(wait), None
        try:
            child.send(job)
            child.connection.recv()  # it has started: its imports are not charged to the kernel
            if not child.connection.poll(limit_s if math.isfinite(limit_s) else None):
                raise wait.timed_out()
            answer = child.connection.recv()
        except (EOFError, OSError):
            if not (may_retry and child.was_killed_from_outside()):
                raise CompileError(f"the compiler {child.describe_ending()} on {job[0].source.name}") from None
        finally:
            self._release_child(child, is_sound=answer is not None)
        if isinstance(answer, Exception):
            raise answer
        return answer or self._compile(job, limit_s, may_retry=False)

    def _take_child(self, wait: Wait) -> Child:
        with self._lock:
            if self._is_stopped:
                raise CancelledError
            child = self._idle.pop() if self._idle else Child(__name__)
            self._busy[child] = wait
        return child

    def _release_child(self, child: Child, is_sound: bool) -> None:
        with self._lock:
            del self._busy[child]
            if is_sound:
                self._idle.append(child)
        if not is_sound:
            child.join()


def _was_evicted(future: "Future[Binary]") -> bool:
    return future.done() and not future.exception() and not cache.mark_used(future.result().path)


def main(socket: int) -> None:
    from pipeline.compiler.compile import compile_kernel

    with connect(socket) as connection, suppress(EOFError, ConnectionError):
        while True:
            job = connection.recv()
            connection.send(None)
            try:
                connection.send(compile_kernel(*job))
            except (KernelbedError, OSError) as error:
                connection.send(error)
