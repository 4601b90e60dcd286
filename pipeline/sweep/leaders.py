"""Naming each problem's winner. The least of many noisy times is partly luck, so the leaders run again first.

That run has the thorough checks.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pipeline.config.paths import is_searched_for, map_paths
from pipeline.config.request import Request, dump
from pipeline.results.objective import Objective
from pipeline.results.record import CaseRecord
from pipeline.sweep.identity import HOW_IT_IS_RUN
from pipeline.sweep.ledger import Ledger, entry_of
from pipeline.sweep.observer import Entry
from pipeline.sweep.planner import as_outcome, plan_point
from pipeline.sweep.runner import Runner

Retime = Callable[[list[Entry], Path], Iterable[tuple[Entry, CaseRecord]]]  # `retime_leaders`, run by a launcher


def name_winners(request: Request, retime: Retime, ledger: Ledger) -> None:
    count = request.base.sweep.leaders
    if not count:
        return
    if _due_for_retiming(ledger.entries.values(), count):
        for entry, record in retime(list(ledger.entries.values()), ledger.recorder.blob_folder):
            ledger.replace(entry, record)
    for ranking in filter(None, _rankings(ledger.entries.values())):
        ledger.observer.won(ranking[0], _write_winner(request, ranking[0], ledger.recorder.path))


def retime_leaders(
    request: Request, entries: Iterable[Entry], runner: Runner, blob_folder: Path
) -> Iterator[tuple[Entry, CaseRecord]]:
    """Goes on until every problem's best figure is one from a second run."""
    standings = {entry.slot: entry for entry in entries}
    while due := _due_for_retiming(standings.values(), request.base.sweep.leaders):
        cases = (plan_point(request, replace(entry.point, is_sampled=True), []) for entry in due)
        for case, result in runner.run(filter(None, cases), blob_folder):
            outcome, objective = as_outcome(result), case.objective
            first = objective.score(standings[case.slot].score) or 0.0  # scoring twice gives the value back
            outcome = replace(outcome, metrics=outcome.metrics | {objective.first_column: first})
            standings[case.slot] = entry_of(case, outcome)
            yield standings[case.slot], case.record(outcome)


def _due_for_retiming(entries: Iterable[Entry], count: int) -> list[Entry]:
    return [
        entry
        for ranking in _rankings(entries)
        if ranking and ranking[0].first_score is None and (len(ranking) > 1 or ranking[0].awaits_thorough)
        for entry in ranking[:count]
        if entry.first_score is None
    ]


def _write_winner(request: Request, winner: Entry, results: Path) -> Path:
    label = re.sub(r"[^A-Za-z0-9_]+", "-", winner.point.name).strip("-")[:64] or "problem"
    path = results.with_name(f"{results.stem}.winners") / f"{label}-{winner.problem[:8]}.yaml"
    path.parent.mkdir(exist_ok=True)
    resolved = request.resolve(winner.point.values)
    tree = {key: value for key, value in resolved.tree.items() if key not in HOW_IT_IS_RUN}

    def absolute(text: str, key: str) -> str:
        return text if is_searched_for(key, path := resolved.config.folder / text) else os.path.normpath(path)

    tree = map_paths(tree, absolute)
    objective = Objective(request.base.sweep.objective)
    figure = f"{objective.score(winner.score):.4g}{' ms' if objective.is_time else ''}"
    heading = f"# Case {winner.case}, {objective.words} that passed: {figure}\n"
    path.write_text(heading + dump(tree), encoding="utf-8")
    return path


def _rankings(entries: Iterable[Entry]) -> list[list[Entry]]:
    """For each problem that has several cases, those that can win, best first. The time breaks a tie."""
    by_problem = defaultdict(list)
    for entry in entries:
        by_problem[entry.problem].append(entry)
    return [
        sorted((entry for entry in rivals if entry.can_win), key=lambda entry: (entry.score, entry.time_ms or 0))
        for rivals in by_problem.values()
        if len(rivals) > 1
    ]
