"""A sweep in batches on other machines. Each batch writes a results file of its own, which is then merged."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import uuid4

from pipeline.config.request import Request
from pipeline.errors import ConfigError, KernelbedError
from pipeline.results.objective import Objective
from pipeline.results.record import CaseRecord
from pipeline.results.writer import Recorder
from pipeline.sweep.ledger import Earlier, Ledger, StopSweep, read_earlier
from pipeline.sweep.local import LocalLauncher
from pipeline.sweep.observer import Entry, Observer
from pipeline.sweep.runner import Runner
from pipeline.sweep.schedulers import Job, Ray, Scheduler, Submitit
from pipeline.sweep.space import Point

_PART = "results.h5"


@dataclass
class _Report(Observer):
    """What a batch's observer was told, for the parent's to hear."""

    entries: list[Entry] = field(default_factory=list)
    skips: list[str] = field(default_factory=list)

    def finished(self, entry: Entry) -> None:
        self.entries.append(entry)

    def skipped(self, reason: str) -> None:
        self.skips.append(reason)


class ClusterLauncher:
    """Every machine must see the experiment and the output folder at the same paths."""

    _scheduler: Scheduler
    _parts: Path

    def __init__(self, request: Request) -> None:
        self._request = request
        self._jobs: dict[Job, Path] = {}
        self._cleanup = ExitStack()
        self._keeps_parts = False  # their cases are not merged yet, or a job's log says why it died

    def open(self, ledger: Ledger) -> str:
        base, results = self._request.base, ledger.recorder.path.absolute()
        self._parts = results.with_name(f"{results.name}.batches")
        if any(self._parts.glob("batch-*")):
            if not base.output.resume:
                self._keeps_parts = True
                raise ConfigError(f"output.path: {self._parts} holds an unfinished run. Add output.resume=true.")
            self._merge_leftovers(ledger.recorder)
            ledger.earlier = read_earlier(ledger.recorder, Objective(self._request.base.sweep.objective))
        uses_ray = base.sweep.launcher == "ray"
        self._scheduler = Ray(base, self._cleanup) if uses_ray else Submitit(base, self._parts / "logs")
        return f"{self._scheduler.name} (in batches of {base.sweep.batch_size})"

    def run(self, points: Iterable[Point], ledger: Ledger) -> None:
        sweep = self._request.base.sweep
        batches = _batches(points, sweep.batch_size)
        try:
            while True:
                for batch in islice(batches, sweep.jobs - len(self._jobs)):
                    part = self._parts / f"batch-{uuid4().hex}" / _PART
                    self._submit(partial(_run_batch, self._request, batch, part, ledger.earlier), part)
                if not self._jobs:
                    return
                report, part = self._next_result()
                for reason in report.skips:
                    ledger.observer.skipped(reason)
                ledger.enter(report.entries, partial(_merge, part, ledger.recorder))
        except BaseException:
            self._cancel()
            self._merge_leftovers(ledger.recorder)
            raise

    def retime(self, entries: list[Entry], blob_folder: Path) -> Iterable[tuple[Entry, CaseRecord]]:
        self._submit(partial(_retime, self._request, entries, blob_folder), self._parts)
        return self._next_result()[0]

    def stop(self) -> None:
        self._cancel()
        self._cleanup.close()
        if not self._keeps_parts:
            shutil.rmtree(self._parts, ignore_errors=True)

    def _submit(self, function: Callable[[], Any], part: Path) -> None:
        self._jobs[self._scheduler.submit(partial(_returning_errors, function))] = part

    def _next_result(self) -> tuple[Any, Path]:
        job = self._scheduler.first_done(self._jobs)
        part = self._jobs.pop(job)
        try:
            result = self._scheduler.result(job)
        except KernelbedError as error:
            self._keeps_parts = True
            raise KernelbedError(f"sweep.launcher: {error}\nRun again with output.resume=true for the rest.") from None
        if isinstance(result, KernelbedError):
            raise result
        return result, part

    def _cancel(self) -> None:
        while self._jobs:
            self._scheduler.cancel(self._jobs.popitem()[0])

    def _merge_leftovers(self, recorder: Recorder) -> None:
        try:
            for folder in self._parts.glob("batch-*"):
                with suppress(ConfigError):  # cut off before its first case
                    recorder.absorb(folder / _PART)
                shutil.rmtree(folder, ignore_errors=True)
        except BaseException:
            self._keeps_parts = True
            raise


def _batches(points: Iterable[Point], size: int) -> Iterator[list[Point]]:
    upcoming = iter(points)
    while batch := list(islice(upcoming, size)):
        yield batch


def _merge(part: Path, recorder: Recorder) -> None:
    if any(part.parent.glob("*")):  # a batch that ran no case leaves nothing
        recorder.absorb(part)
    shutil.rmtree(part.parent, ignore_errors=True)


def _returning_errors(function: Callable[[], Any]) -> Any:
    """A scheduler would bury our message in a traceback."""
    try:
        return function()
    except KernelbedError as error:
        return error


def _run_batch(request: Request, points: list[Point], part: Path, earlier: dict[str, Earlier]) -> _Report:
    report = _Report()
    # With resume, a job that Slurm starts again goes on where it stopped.
    with Runner() as runner, Recorder(part, resume=True, compression="none") as recorder:
        earlier = earlier | read_earlier(recorder, Objective(request.base.sweep.objective))
        ledger = Ledger(recorder, report, earlier, request.base.sweep.stop_on_failure)
        ledger.write_deferred()  # only the parent knows whether every case has a config error
        with suppress(StopSweep):
            LocalLauncher(request, runner).run(points, ledger)
    return report


def _retime(request: Request, entries: list[Entry], blob_folder: Path) -> list[tuple[Entry, CaseRecord]]:
    with Runner() as runner:
        return list(LocalLauncher(request, runner).retime(entries, blob_folder))
