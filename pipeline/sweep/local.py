"""The launcher that uses this machine."""

from collections.abc import Iterable
from dataclasses import replace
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
        run_planned((plan_point(self._request, point, constraints) for point in points), self._runner, ledger)

    def search(self, search: "Search", ledger: Ledger) -> None:
        def measure(points: list[Point]) -> list[float | None]:
            cases = [
                plan_point(self._request, replace(point, is_sampled=next(turns) in sampled), []) for point in points
            ]
            run_planned(cases, self._runner, ledger)
            entries = [ledger.entries[case.slot] for case in cases if case]
            # The first time, so that a resumed search takes the same path.
            return [entry.first_time_ms or entry.time_ms if entry.can_win else None for entry in entries]

        # A search bounded only by time has no length to spread them over.
        sampled, turns = spread_evenly(search.most_cases or MOST_THOROUGH), count()
        constraints = constraints_of(self._request)
        search.run(lambda point: plan_point(self._request, point, constraints) is not None, measure)

    def retime(self, entries: list[Entry], blob_folder: Path) -> Iterable[tuple[Entry, CaseRecord]]:
        return retime_leaders(self._request, entries, self._runner, blob_folder)

    def stop(self) -> None:
        self._runner.stop()


def run_planned(cases: Iterable[Planned | None], runner: Runner, ledger: Ledger) -> None:
    for case, result in runner.run(ledger.admit(cases), ledger.recorder.blob_folder):
        ledger.add(case, result)
