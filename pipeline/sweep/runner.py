"""Compiles ahead on every core, and keeps one worker a device fed."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.connection import wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pipeline.errors import CaseError, ConfigError
from pipeline.results.record import Outcome
from pipeline.sweep.compilers import CORES, Compilers
from pipeline.sweep.lost_baselines import LostBaselines
from pipeline.sweep.observer import Observer
from pipeline.sweep.sanitizers import Sanitizers, Verdict
from pipeline.sweep.worker import Order
from pipeline.sweep.worker_process import WorkerProcess

if TYPE_CHECKING:
    from pipeline.compiler.program import Binary, Build
    from pipeline.device.protocol import DeviceFacts
    from pipeline.sweep.code import CodeStore
    from pipeline.sweep.planner import Planned

Result = tuple["Planned", Outcome | ConfigError]

LOOK_AHEAD = 16 + 8 * CORES  # cases planned and not yet sent; the bound keeps memory flat
ORDERS_PER_WORKER = 4
MOST_HELD = 1024  # results that wait for an earlier one's sanitizer
BACKGROUND_NICENESS = 10
WATCH_INTERVAL_S = 0.05
NOTICE_INTERVAL_S = 0.5
SWITCH_INTERVAL_S = 0.0005  # a compile's thread needs the GIL many times, and would wait 5 ms for each while we plan


@dataclass(frozen=True)
class _Compiling:
    case: "Planned"
    binaries: "dict[Build, Future[Binary]]"
    helpers: "list[Future[Binary]]"  # the worker finds these in the cache

    def is_compiled(self) -> bool:
        return all(future.done() for future in (*self.binaries.values(), *self.helpers))


class Runner:
    """One loop in the calling thread does all the parent's work but compiling and sanitizing."""

    def __init__(self, observer: Observer | None = None) -> None:
        self._observer = observer or Observer()
        self._last_notice = 0.0
        self._spare_workers: list[WorkerProcess[Planned]] = [WorkerProcess()]
        self._workers: dict[DeviceFacts, WorkerProcess[Planned]] = {}
        self._compilers = Compilers(self._wake_loop)
        self._sanitizers = Sanitizers(self._wake_loop)
        self._held: deque[tuple[Result, Future[Verdict] | None]] = deque()
        self._lost = LostBaselines()
        self._sent = self._answered = 0
        # Cases that need no worker wait for those sent before them, so the order of rows does not depend on timing.
        self._unsent_results: deque[tuple[int, Result]] = deque()
        self._wakeup_reader, self._wakeup_writer = (
            os.fdopen(end, mode, 0) for end, mode in zip(os.pipe(), ("rb", "wb"), strict=True)
        )
        os.set_blocking(self._wakeup_writer.fileno(), False)

    def __enter__(self) -> Self:
        self._switch_interval_s = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        return self

    def __exit__(self, *_: object) -> None:
        sys.setswitchinterval(self._switch_interval_s)
        self.stop()
        self._compilers.join()
        self._sanitizers.join()
        for worker in self._all_workers():
            worker.join()
        self._wakeup_writer.close()
        self._wakeup_reader.close()

    def stop(self) -> None:
        """Does not wait, so that contexts are torn down while the caller publishes."""
        self._compilers.stop()
        self._sanitizers.stop()
        for worker in self._all_workers():
            worker.kill()

    def open(self, facts: "DeviceFacts") -> "WorkerProcess[Planned]":
        if facts.is_gpu:  # compilers run far ahead, while results wait for the worker and the sanitizers
            self._compilers.niceness = BACKGROUND_NICENESS
        if facts not in self._workers:
            self._workers[facts] = self._spare_workers.pop() if self._spare_workers else WorkerProcess()
            self._workers[facts].open(facts)
        return self._workers[facts]

    def run(self, cases: "Iterable[Planned]", blob_folder: Path) -> Iterator[Result]:
        """With one device, results come in the order of `cases`."""
        upcoming = iter(cases)
        ahead: deque[_Compiling] = deque()
        has_more = True
        while has_more or ahead or self._busy_workers() or self._held:
            if has_more and len(ahead) + len(self._unsent_results) < LOOK_AHEAD:
                if case := next(upcoming, None):
                    ahead.append(self._start_compiling(case))
                has_more = case is not None
            self._send_compiled(ahead, blob_folder)
            yield from self._release_unsent()
            if (busy := self._busy_workers()) or ahead or self._held:
                can_plan = has_more and len(ahead) + len(self._unsent_results) < LOOK_AHEAD
                sources: list[Any] = [self._wakeup_reader.fileno(), *(worker.connection for worker in busy)]
                if self._wakeup_reader.fileno() in wait(sources, 0 if can_plan else WATCH_INTERVAL_S):
                    self._wakeup_reader.read(4096)
            self._collect()
            yield from self._release_held()
            self._tell_of_waits()

    @cached_property
    def _code(self) -> "CodeStore":
        from pipeline.sweep.code import CodeStore  # NumPy can wait until the first worker has started

        return CodeStore()

    def _all_workers(self) -> "list[WorkerProcess[Planned]]":
        return [*self._spare_workers, *self._workers.values()]

    def _busy_workers(self) -> "list[WorkerProcess[Planned]]":
        return [worker for worker in self._workers.values() if worker.orders]

    def _queue_length(self, facts: "DeviceFacts") -> int:
        return len(self._workers[facts].orders) if facts in self._workers else 0

    def _start_compiling(self, case: "Planned") -> _Compiling:
        if isinstance(case.plan, Outcome | ConfigError):
            return _Compiling(case, {}, [])
        facts, limit_s = case.devices[0], case.resolved.config.kernel.compile_timeout_s
        if facts.is_gpu and _may_defer(case):
            self._sanitizers.start_building()
        submit = self._compilers.submit
        binaries = {build: submit(build, facts, files, limit_s) for build, files in case.inputs.builds.items()}
        return _Compiling(case, binaries, [submit(build, facts) for build in case.plan.helper_builds])

    def _tell_of_waits(self) -> None:
        if (now := time.monotonic()) - self._last_notice >= NOTICE_INTERVAL_S:
            self._last_notice = now
            waits = [worker.deadline.current() for worker in self._busy_workers()] or [self._compilers.longest_wait()]
            waits += [self._sanitizers.longest_wait()] if self._held else []
            for each in filter(None, waits):
                self._observer.waiting(each)

    def _wake_loop(self, _: object) -> None:
        with suppress(ValueError, OSError):  # the run may be over
            self._wakeup_writer.write(b"!")

    def _send_compiled(self, ahead: deque[_Compiling], blob_folder: Path) -> None:
        while ahead and ahead[0].is_compiled() and len(self._held) < MOST_HELD:
            case = ahead[0].case
            facts = min(case.devices, key=self._queue_length)
            if self._queue_length(facts) >= ORDERS_PER_WORKER:
                return
            order = _order(ahead.popleft(), blob_folder)
            if isinstance(order, Order):
                self.open(facts).send(case, self._lost.spare(order))
                self._sent += 1
            else:
                self._unsent_results.append((self._sent, (case, order)))

    def _release_unsent(self) -> Iterator[Result]:
        while self._unsent_results and self._unsent_results[0][0] <= self._answered:
            yield self._unsent_results.popleft()[1]

    def _release_held(self) -> Iterator[Result]:
        while self._held and ((verdict := self._held[0][1]) is None or verdict.done()):
            case, result = self._held.popleft()[0]
            if verdict and isinstance(result, Outcome):
                verdict.result()(result)
            yield case.with_result(result)
            self._answered += 1
            yield from self._release_unsent()

    def _collect(self) -> None:
        for facts, worker in list(self._workers.items()):
            while not worker.has_ended and (result := self._next_result(worker)):
                deferred, worker.deferred = worker.deferred, None
                self._held.append((result, self._sanitizers.submit(deferred) if deferred else None))
            if worker.has_ended:
                worker.join()
                del self._workers[facts]
                for case, order in worker.orders:
                    self.open(facts).send(case, self._lost.spare(order))

    def _next_result(self, worker: "WorkerProcess[Planned]") -> Result | None:
        """None too if a baseline ended the worker: the order then goes to the next one."""
        oldest, result = next(iter(worker.orders), None), worker.collect()
        if oldest and result and isinstance(result[1], Outcome):
            self._code.attach(result[1], oldest[1])
        blamed = worker.deadline.blamed() if worker.has_ended else ""
        if not (blamed and oldest and result and isinstance(result[1], Outcome)):
            return result
        self._lost.add(oldest[1], blamed, result[1])
        worker.orders.appendleft(oldest)
        return None


def _order(compiling: _Compiling, blob_folder: Path) -> Order | Outcome | ConfigError:
    case = compiling.case
    if isinstance(case.plan, Outcome | ConfigError):
        return case.plan
    plan = case.plan
    for baseline in plan.baselines:
        for launch in baseline.subject.launches:
            if isinstance(failure := compiling.binaries[launch.build].exception(), CaseError):
                plan = plan.without(baseline, failure.status, str(failure))
    try:
        binaries = {build: compiling.binaries[build].result() for build in plan.builds}
        plan.check(binaries)
    except CaseError as error:
        return Outcome(error.with_traceback(None).status, str(error))
    except ConfigError as error:
        return error.with_traceback(None)
    config = case.resolved.config
    is_measured = config.timing.enabled or config.profile.is_on
    limits = config.device.timeout_s, config.verify.timeout_s
    return Order(plan, binaries, blob_folder, *limits, is_measured, _may_defer(case))


def _may_defer(case: "Planned") -> bool:
    """Only in a sweep has the device other work meanwhile."""
    is_thorough = not isinstance(case.plan, Outcome | ConfigError) and case.plan.is_thorough
    return is_thorough and bool(case.point.values) and case.resolved.config.verify.sanitizer == "host"
