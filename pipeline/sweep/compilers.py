"""Compiling ahead on every core. NVRTC cannot be interrupted, so it runs in processes that can be killed."""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.compiler import cache
from pipeline.errors import CompileError
from pipeline.sweep.deadline import COMPILE_LIMIT, Wait
from pipeline.sweep.pool import ChildDied, Pool

if TYPE_CHECKING:
    from pipeline.compiler.program import Binary, Build
    from pipeline.device.protocol import DeviceFacts

Job = tuple["Build", "DeviceFacts", dict[Path, str] | None]  # the arguments of compile_kernel

CORES = len(os.sched_getaffinity(0))
REMEMBERED_BUILDS = 1024


class Compilers(Pool):
    def __init__(self, on_done: Callable[[object], None]) -> None:
        super().__init__(CORES, on_done)
        self._futures: dict[object, Future[Binary]] = {}  # least recently used first

    def submit(
        self, build: "Build", facts: "DeviceFacts", files: dict[Path, str] | None = None, limit_s: float = math.inf
    ) -> "Future[Binary]":
        key = (build, facts, files and tuple(files.items()), limit_s)
        future = self._futures.pop(key, None)
        if future is None or (files and _was_evicted(future)):
            future = self._in_thread(self._find_or_compile, (build, facts, files), limit_s)
        self._futures[key] = future
        if len(self._futures) > REMEMBERED_BUILDS:
            del self._futures[next(iter(self._futures))]
        return future

    def _find_or_compile(self, job: Job, limit_s: float) -> "Binary":
        from pipeline.compiler.compile import compile_kernel, find_compiled

        name = job[0].source.name
        try:
            return find_compiled(*job) or self._in_process(
                partial(compile_kernel, *job),
                Wait(f"the compilation of {name}", time.monotonic(), COMPILE_LIMIT, limit_s),
            )
        except ChildDied as ending:
            raise CompileError(f"the compiler {ending} on {name}") from None


def _was_evicted(future: "Future[Binary]") -> bool:
    return future.done() and not future.exception() and not cache.mark_used(future.result().path)
