"""Sanitizing a sweep's cases on spare cores, while their device goes on to the next."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from pipeline.results.record import Outcome
from pipeline.sweep.compilers import CORES
from pipeline.sweep.deadline import REFERENCE_LIMIT, TimedOut, Wait
from pipeline.sweep.pool import ChildDied, Pool

if TYPE_CHECKING:
    from pipeline.stages.sanitize import Deferred

Verdict = Callable[[Outcome], None]  # puts the findings in a case's outcome


class Sanitizers(Pool):
    def __init__(self, on_done: Callable[[object], None]) -> None:
        super().__init__(max(1, CORES // 4), on_done)
        self._build: Future[None] | None = None

    def start_building(self) -> Future[None]:
        """Worth calling early, since on a machine's first run it takes seconds."""
        wait = Wait("the sanitizer's build, which is needed once on each machine", time.monotonic())
        self._build = self._build or self._in_thread(self._in_process, _build, wait)
        return self._build

    def submit(self, deferred: "Deferred") -> Future[Verdict]:
        return self._in_thread(self._sanitize, deferred, self.start_building())

    def _sanitize(self, deferred: "Deferred", build: Future[None]) -> Verdict:
        from pipeline.verify.sanitizer import Findings

        build.exception()  # only to wait: a failure is met again, and put in words, by each case
        wait = Wait("the sanitizer", time.monotonic(), REFERENCE_LIMIT, deferred.limit_s)
        try:
            findings = self._in_process(deferred.run, wait)
        except (ChildDied, TimedOut) as error:
            cause = f"its process {error}" if isinstance(error, ChildDied) else str(error).partition("\n")[0]
            findings = Findings(obstacle=cause, share=0)
        return lambda outcome: deferred.conclude(outcome, findings)


def _build() -> None:
    from pipeline.device.host.interpreter import library

    library()
