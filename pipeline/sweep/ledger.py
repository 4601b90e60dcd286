"""What a run has finished: it decides which cases are left, and sees each result to the file and the observer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pipeline.errors import ConfigError, Status
from pipeline.results.reader import open_results
from pipeline.results.record import CaseRecord, Outcome, Value
from pipeline.results.summary import is_shared_by_rivals
from pipeline.results.writer import Recorder
from pipeline.sweep.deadline import has_more_time
from pipeline.sweep.identity import short_hash
from pipeline.sweep.observer import Entry, Observer
from pipeline.sweep.planner import Planned, as_outcome

PRUNED = "ruled out by sweep.constraints"
DUPLICATE = "left out as duplicates"
NO_POINT_LEFT = "sweep.constraints: they rule out every point. Loosen them, or sweep other values."


@dataclass(frozen=True, slots=True)
class Earlier:
    """A case that the file already holds."""

    status: Status
    cause: str
    time_ms: float | None
    first_time_ms: float | None


class StopSweep(Exception):
    """Raised at the first failure under sweep.stop_on_failure."""


class Ledger:
    def __init__(
        self, recorder: Recorder, observer: Observer, earlier: dict[str, Earlier], stop_on_failure: bool
    ) -> None:
        self.recorder = recorder
        self.observer = observer
        self.earlier = earlier
        self.entries: dict[str, Entry] = {}  # by slot
        self._stop_on_failure = stop_on_failure
        self._admitted: set[str] = set()
        # Nothing is written while every case so far has a config error: if all do, the command is at fault.
        self._deferred_writes: list[Callable[[], object]] | None = []

    def admit(self, cases: Iterable[Planned | None]) -> Iterator[Planned]:
        """Those that need running."""
        for case in cases:
            if case is None:
                self.observer.skipped(PRUNED)
            elif case.slot in self._admitted:
                self.observer.skipped(DUPLICATE)
            else:
                self._admitted.add(case.slot)
                earlier = self.earlier.get(case.case)
                if earlier is None or has_more_time(earlier.cause, case.resolved.config):
                    yield case
                else:
                    self.enter([_resumed_entry(case, earlier)], lambda: None)

    def add(self, case: Planned, result: Outcome | ConfigError) -> None:
        self.enter([entry_of(case, result)], lambda: self.recorder.add(case.record(result)))

    def enter(self, entries: list[Entry], write: Callable[[], object]) -> None:
        if self._deferred_writes is not None and all(entry.config_error for entry in entries):
            self._deferred_writes.append(write)
        else:
            self.write_deferred()
            write()
        for entry in entries:
            if entry.slot in self.entries:
                self.observer.skipped(DUPLICATE)
            else:
                self.entries[entry.slot] = entry
                self.observer.finished(entry)
        if self._stop_on_failure and any(entry.status.failed and not entry.is_resumed for entry in entries):
            raise StopSweep

    def write_deferred(self) -> None:
        writes, self._deferred_writes = self._deferred_writes or [], None
        for write in writes:
            write()

    def replace(self, entry: Entry, record: CaseRecord) -> None:
        """Takes a leader's second run."""
        self.recorder.add(record)
        self.entries[entry.slot] = entry
        self.observer.retimed(entry)

    def refuse_if_no_case_is_valid(self) -> None:
        if not self.entries:
            raise ConfigError(NO_POINT_LEFT)
        if self._deferred_writes:
            raise ConfigError(next(iter(self.entries.values())).config_error)


def read_earlier(recorder: Recorder) -> dict[str, Earlier]:
    if not recorder.finished:
        return {}
    with open_results(recorder.path) as results:
        rows = zip(*(results.table[name] for name in ("case", "message", "time_ms", "first_time_ms")), strict=True)
    return {
        case: Earlier(recorder.finished[case], _cause(str(message or "")), _time(time_ms), _time(first_time_ms))
        for case, message, time_ms, first_time_ms in rows
        if isinstance(case, str) and case in recorder.finished
    }


def entry_of(case: Planned, result: Outcome | ConfigError) -> Entry:
    outcome = as_outcome(result)
    return Entry(
        case.case,
        case.slot,
        _problem_of(case),
        case.point,
        outcome.status,
        _cause(outcome.message),
        _time(outcome.metrics.get("time_ms")),
        _time(outcome.metrics.get("first_time_ms")),
        config_error=str(result) if isinstance(result, ConfigError) else "",
    )


def _resumed_entry(case: Planned, earlier: Earlier) -> Entry:
    return Entry(
        case.case,
        case.slot,
        _problem_of(case),
        case.point,
        earlier.status,
        earlier.cause,
        earlier.time_ms,
        earlier.first_time_ms,
        is_resumed=True,
    )


def _cause(message: str) -> str:
    return message.partition("\n")[0]


def _time(cell: Value | None) -> float | None:
    return None if cell is None else float(cell)


def _problem_of(case: Planned) -> str:
    return short_hash({key: value for key, value in case.columns.items() if is_shared_by_rivals(key)})
