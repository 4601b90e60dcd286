"""The launcher that uses this machine."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.request import Request
from pipeline.results.record import CaseRecord
from pipeline.sweep.devices import describe_devices
from pipeline.sweep.leaders import retime_leaders
from pipeline.sweep.ledger import Ledger
from pipeline.sweep.observer import Entry
from pipeline.sweep.planner import Planned, plan_point
from pipeline.sweep.runner import Runner
from pipeline.sweep.space import Point, constraints_of
from pipeline.sweep.thorough import MOST_THOROUGH, spread_evenly

if TYPE_CHECKING:
    from pipeline.sweep.search import Search


class LocalLauncher:
    def __init__(self, request: Request, runner: Runner) -> None:
        self._request = request
        self._runner = runner

    def open(self, ledger: Ledger) -> str:
        """Says where the cases will run, and why there."""
        return describe_devices(self._request.base)

    def run(self, points: Iterable[Point], ledger: Ledger) -> None:
        constraints = constraints_of(self._request)
        LocalRun(self._runner, ledger).each(plan_point(self._request, point, constraints) for point in points)

    def search(self, search: "Search", ledger: Ledger) -> None:
        def measure(points: list[Point]) -> list[float | None]:
            marked = (replace(point, is_sampled=next(turns) in sampled) for point in points)
            cases = [case for point in marked if (case := plan_point(self._request, point, []))]
            entries = LocalRun(self._runner, ledger).entries(cases)
            return [entry.earliest_score for entry in entries]  # so that a resumed search takes the same path

        # A search bounded only by time has no length to spread them over.
        sampled, turns = spread_evenly(search.most_cases or MOST_THOROUGH), count()
        constraints = constraints_of(self._request)
        search.run(lambda point: plan_point(self._request, point, constraints) is not None, measure)

    def retime(self, entries: list[Entry], blob_folder: Path) -> Iterable[tuple[Entry, CaseRecord]]:
        return retime_leaders(self._request, entries, self._runner, blob_folder)

    def stop(self) -> None:
        self._runner.stop()


@dataclass(frozen=True)
class LocalRun:
    runner: Runner
    ledger: Ledger

    @property
    def path(self) -> Path:
        return self.ledger.recorder.path

    def each(self, cases: Iterable[Planned | None]) -> None:
        for case, result in self.runner.run(self.ledger.admit(cases), self.ledger.recorder.blob_folder):
            self.ledger.add(case, result)

    def entries(self, cases: list[Planned]) -> list[Entry]:
        """Runs those that have not run yet."""
        self.each(case for case in cases if case.slot not in self.ledger.entries)
        return [self.ledger.entries[case.slot] for case in cases]
