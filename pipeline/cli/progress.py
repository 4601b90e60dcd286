"""A run on the terminal: where it runs, how far it is, failures as they happen, and what came of it."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from pipeline.cli.layout import print_text
from pipeline.cli.main import exit_status
from pipeline.errors import Status
from pipeline.sweep.observer import Entry, Observer
from pipeline.sweep.run import run_cases, run_sweep

if TYPE_CHECKING:
    from rich.progress import Progress

    from pipeline.config.request import Request, Resolved
    from pipeline.config.schema import Config
    from pipeline.sweep.deadline import Wait

PLAIN_LINE_INTERVAL_S = 5
SHORTEST_WAIT_SHOWN_S = 3
MOST_ROWS = 40  # past this, the closing table has only each problem's best
MOST_BEST_ROWS = 200
MOST_CAUSES = 20


def run_and_report(request: "Request") -> int:
    return report_run(lambda observer: run_sweep(request, observer))[0]


def report_cases(cases: Sequence["Resolved"], base: "Config") -> tuple[int, Path]:
    """The exit status, and the results file."""
    return report_run(lambda observer: run_cases(cases, base, observer))


def report_run(run: Callable[[Observer], Path]) -> tuple[int, Path]:
    console = Console()
    reporter = _Reporter(console)
    try:
        path = run(reporter)
    except KeyboardInterrupt:
        reporter.close()
        if reporter.path and reporter.path.exists():
            advice = f"To run the rest, add output.path={reporter.path} output.resume=true"
            print_text(console, f"The finished cases are in {reporter.path}\n{advice}")
        raise
    finally:
        reporter.close()
    _print_closing(console, reporter, path)
    return exit_status([entry.status for entry in reporter.entries.values()]), path


class _Reporter(Observer):
    def __init__(self, console: Console) -> None:
        self.path: Path | None = None
        self.entries: dict[str, Entry] = {}
        self.skips: Counter[str] = Counter()
        self.winners: list[tuple[Entry, Path]] = []
        self.total: int | None = None
        self._console = console
        self._counts: Counter[Status] = Counter()
        self.resumed = 0
        self._causes: set[str] = set()
        self._waits_shown: dict[str, float] = {}  # the longest, by activity
        self._bar: Progress | None = None
        self._last_line = time.monotonic()
        self._first_result: tuple[float, int] | None = None  # when, and the points done by then

    def recording(self, path: Path) -> None:
        self.path = path

    def started(self, where: str, total: int | None) -> None:
        print_text(self._console, f"Running on {where}")
        self.total = total
        if total != 1 and self._console.is_terminal:
            from rich.progress import BarColumn, Progress, TextColumn

            columns = BarColumn(20), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=self._console, transient=True, refresh_per_second=4)
            self._bar.add_task("starting", total=total)
            self._bar.start()

    def skipped(self, reason: str) -> None:
        self.skips[reason] += 1
        self._advance()

    def waiting(self, wait: "Wait") -> None:
        seconds = time.monotonic() - wait.since
        if seconds >= max(SHORTEST_WAIT_SHOWN_S, 4 * self._waits_shown.get(wait.activity, 0)):
            self._waits_shown[wait.activity] = seconds
            limit = f"; {wait.key} is {wait.limit_s:g}" if math.isfinite(wait.limit_s) else ""
            print_text(self._console, f"Waiting for {wait.activity} ({seconds:.0f} s so far{limit})", hanging="  ")

    def finished(self, entry: Entry) -> None:
        self.entries[entry.slot] = entry
        self._counts[entry.status] += 1
        self.resumed += entry.is_resumed
        if not self._first_result and not entry.is_resumed:  # starting up says nothing of the pace
            self._first_result = time.monotonic(), self._done() - self.resumed
        self._show_failure(entry)
        self._advance()

    def retimed(self, entry: Entry) -> None:
        self.entries[entry.slot] = entry
        self._show_failure(entry)
        if self._bar:
            self._bar.update(self._bar.task_ids[0], description="timing the leaders again")

    def won(self, entry: Entry, config: Path) -> None:
        self.winners.append((entry, config))

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _show_failure(self, entry: Entry) -> None:
        is_news = (entry.status.failed or entry.config_error) and not entry.is_resumed and self.total != 1
        if is_news and (cause := _kind_of_cause(entry)) not in self._causes:
            self._causes.add(cause)
            print_text(self._console, f"{entry.status} at {_label(entry)}: {entry.cause}", "red", hanging="  ")

    def _done(self) -> int:
        return len(self.entries) + self.skips.total()

    def _advance(self) -> None:
        now, done = time.monotonic(), self._done()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, description=self._state(done, now))
        elif self.total != 1 and now - self._last_line >= PLAIN_LINE_INTERVAL_S:
            self._last_line = now
            print_text(self._console, self._state(done, now))

    def _state(self, done: int, now: float) -> str:
        parts = [f"{done:,}" + (f" of {self.total:,}" if self.total else "")]
        parts += [f"{self._counts[status]:,} {status}" for status in Status if self._counts[status]]
        since, done_by_then = self._first_result or (now, done)
        if self.total and (paced := done - self.resumed - done_by_then) > 0:
            parts.append(f"{timedelta(seconds=round((now - since) / paced * (self.total - done)))} left")
        return ", ".join(parts)


def _print_closing(console: Console, reporter: _Reporter, path: Path) -> None:
    from pipeline.cli.table import print_outcome, print_problems_without_best, print_rows
    from pipeline.results.reader import open_results
    from pipeline.results.selection import best_rows
    from pipeline.results.wording import status_counts, thorough_counts

    entries = list(reporter.entries.values())
    with open_results(path) as results:
        rows = sorted(results.table.row_of[entry.case] for entry in entries)
        print_text(console, "")
        if reporter.total == 1:
            print_outcome(console, results.record(entries[0].case))
        elif len(rows) <= MOST_ROWS:
            print_rows(console, results.table, rows)
        else:
            if 0 < len(best := best_rows(results.table, rows)) <= MOST_BEST_ROWS:
                print_text(console, "The best of each problem", "bold")
                print_rows(console, results.table, best)
            _print_causes(console, entries)
        if reporter.total != 1:
            print_text(console, f"\n{status_counts(results.table, rows)}")
            print_text(console, thorough_counts(results.table, rows))
            if not results.table.objective.is_time:
                print_problems_without_best(console, results.table, rows)
    notes = [f"{reporter.resumed:,} finished earlier"] if reporter.resumed else []
    notes += [f"{count:,} {reason}" for reason, count in reporter.skips.items()]
    has_failed = any(entry.status.failed for entry in entries)
    if has_failed and reporter.total and (left := reporter.total - len(entries) - reporter.skips.total()) > 0:
        notes.append(f"{left:,} not run")
    if notes:
        print_text(console, "; ".join(notes))
    for entry, config in reporter.winners[:MOST_BEST_ROWS]:
        print_text(console, f"Winner: {_label(entry)}: {config}", hanging="  ")
    print_text(console, f"Results: {path}")


def _print_causes(console: Console, entries: Iterable[Entry]) -> None:
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.status not in (Status.PASSED, Status.NOT_VERIFIED):
            groups.setdefault(_kind_of_cause(entry), []).append(entry)
    ranked = sorted(groups.values(), key=lambda group: (not group[0].status.failed, -len(group)))
    for group in ranked[:MOST_CAUSES]:
        first = group[0]
        text = f"\n{len(group):,} {first.status}, such as {first.case[:8]} at {_label(first)}:\n{first.cause}"
        print_text(console, text, "red" if first.status.failed else "yellow")
    if len(ranked) > MOST_CAUSES:
        print_text(console, f"\n{len(ranked) - MOST_CAUSES:,} more causes: kernelbed show lists them.")


def _kind_of_cause(entry: Entry) -> str:
    """Messages that differ only in their figures have one cause; a line number is no such figure."""
    return entry.status + re.sub(r"(?<![\w.])(?<!\w[(:])-?\d[\w.,+-]*", "#", entry.cause)


def _label(entry: Entry) -> str:
    return str(entry.point) or entry.case[:8]
