"""What a run has finished: it decides which cases are left, and sees each result to the file and the observer."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pipeline.config.files import file_digest
from pipeline.errors import ConfigError, Status
from pipeline.operations.plan import allows_thorough
from pipeline.results.columns import with_both_names
from pipeline.results.objective import Objective, refuse_unknown_objective
from pipeline.results.reader import open_results
from pipeline.results.record import CaseRecord, Outcome, Value
from pipeline.results.summary import is_shared_by_rivals
from pipeline.results.writer import Recorder
from pipeline.sweep.deadline import has_more_time
from pipeline.sweep.identity import short_hash
from pipeline.sweep.observer import Entry, Observer
from pipeline.sweep.planner import FILES_READ, Planned, as_outcome

PRUNED = "ruled out by sweep.constraints"
DUPLICATE = "left out as duplicates"
NO_POINT_LEFT = "sweep.constraints: they rule out every point. Loosen them, or sweep other values."


@dataclass(frozen=True, slots=True)
class Earlier:
    """A case that the file already holds."""

    status: Status
    cause: str
    time_ms: float | None
    score: float | None
    first_score: float | None
    slot: str
    files_read: tuple[str, ...]
    was_thorough: bool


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
        self._has_passed = False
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
                if (done := self._done_earlier(case)) is None:
                    yield case
                else:
                    self.enter([_resumed_entry(done, self.earlier[done.case])], lambda: None)

    def _done_earlier(self, case: Planned) -> Planned | None:
        """The case under the id that it finished with, if nothing that it depends on has changed."""
        config, candidates = case.resolved.config, [case]
        for names in self._files_read.get(case.slot, ()):
            with suppress(OSError):
                paths = [config.folder / name for name in names]
                candidates.append(case.having_read({path: file_digest(path) for path in paths}))
        for each in candidates:
            if (earlier := self.earlier.get(each.case)) and not has_more_time(earlier.cause, config):
                # Python that raised leaves no record of the files that it wanted.
                has_raised = earlier.status == Status.INVALID_PROBLEM and any(
                    name.endswith(".py") for name in case.inputs.sources
                )
                return None if has_raised else each
        return None

    @cached_property
    def _files_read(self) -> dict[str, set[tuple[str, ...]]]:
        by_slot: dict[str, set[tuple[str, ...]]] = {}
        for earlier in self.earlier.values():
            if earlier.files_read:
                by_slot.setdefault(earlier.slot, set()).add(earlier.files_read)
        return by_slot

    def add(self, case: Planned, result: Outcome | ConfigError) -> None:
        self.enter([entry_of(case, result)], lambda: self.recorder.add(case.record(result)))
        if not self._has_passed and isinstance(result, Outcome) and result.status == Status.PASSED:
            self._has_passed = True
            refuse_unknown_objective(case.objective, case.columns | with_both_names(result.metrics), result.warnings)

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


def read_earlier(recorder: Recorder, objective: Objective) -> dict[str, Earlier]:
    if not recorder.finished:
        return {}
    with open_results(recorder.path) as results:
        names = ("case", "slot", "message", "time_ms", objective.column, objective.first_column, FILES_READ, "thorough")
        is_alike = results.table.objective == objective  # if not, the leaders run again, and the file notes the change
        rows = zip(*(results.table[name] for name in names), strict=True)
    return {
        case: Earlier(
            recorder.finished[case],
            _cause(str(message or "")),
            _time(time_ms),
            objective.score(value),
            objective.score(first) if is_alike else None,
            str(slot),
            tuple(str(files_read or "").splitlines()),
            bool(thorough),
        )
        for case, slot, message, time_ms, value, first, files_read, thorough in rows
        if isinstance(case, str) and case in recorder.finished
    }


def entry_of(case: Planned, result: Outcome | ConfigError) -> Entry:
    outcome = as_outcome(result)
    values = case.columns | with_both_names(outcome.metrics)
    return Entry(
        case.case,
        case.slot,
        _problem_of(case),
        case.point,
        outcome.status,
        _cause(outcome.message),
        _time(outcome.metrics.get("time_ms")),
        case.objective.score(values.get(case.objective.column)),
        case.objective.score(values.get(case.objective.first_column)),
        config_error=str(result) if isinstance(result, ConfigError) else "",
        awaits_thorough=not outcome.metrics.get("thorough") and allows_thorough(case.resolved.config),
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
        earlier.score,
        earlier.first_score,
        is_resumed=True,
        awaits_thorough=not earlier.was_thorough and allows_thorough(case.resolved.config),
    )


def _cause(message: str) -> str:
    return message.partition("\n")[0]


def _time(cell: Value | None) -> float | None:
    return None if cell is None else float(cell)


def _problem_of(case: Planned) -> str:
    return short_hash({key: value for key, value in case.columns.items() if is_shared_by_rivals(key)})
