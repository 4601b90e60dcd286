"""Two results files, case by case."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import median

from pipeline.errors import Status
from pipeline.results.reader import Results
from pipeline.results.record import CaseRecord, Outcome
from pipeline.results.selection import current_rows, group_rows, problem_columns
from pipeline.results.summary import Cell, Summary, as_text
from pipeline.results.wording import on_host

# A GPU's medians move between runs by more than the samples of one run show: by a share, and by a fixed amount.
DEFAULT_NOISE = 0.015
_NOISE_MS = 0.00025
_THROTTLING_MARGIN = 1.5
_Z_99 = 2.58
_ENOUGH_FOR_QUARTERS = 20


class Verdict(StrEnum):
    BROKEN = "broken"  # fails or is refused now, and was not
    MISSING = "missing"
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "same"
    FIXED = "fixed"
    NEW = "new"
    UNTIMED = "untimed"  # one side has no time that can be trusted, or only one side ran on a GPU


@dataclass(frozen=True)
class Change:
    verdict: Verdict
    old_row: int | None
    new_row: int | None
    time_change: float | None = None  # 0.05: the new median is 5% longer
    noise: float | None = None  # the smallest change that these samples could have shown
    outputs: tuple[str, ...] = ()  # tensors whose values differ
    differences: tuple[str, ...] = ()  # in sources, settings and environment
    lost_time: bool = False  # it had a time, and has none now to hold against that

    def is_regression(self, threshold: float) -> bool:
        slower = self.verdict == Verdict.SLOWER and (self.time_change or 0) > threshold
        return slower or self.lost_time or self.verdict in (Verdict.BROKEN, Verdict.MISSING)


def compare(old: Results, new: Results, noise: float = DEFAULT_NOISE) -> list[Change]:
    """One change for each case that is not superseded, in the new file's order, and then the missing ones."""
    matches = match_rows(old.table, new.table)
    changes = []
    for row in current_rows(new.table):
        if row in matches:
            before = old.record(str(old.table["case"][matches[row]]), brief=True)
            after = new.record(str(new.table["case"][row]), brief=True)
            changes.append(_change(matches[row], row, before, after, noise))
        else:
            changes.append(Change(Verdict.NEW, None, row))
    matched = set(matches.values())
    return changes + [Change(Verdict.MISSING, row, None) for row in current_rows(old.table) if row not in matched]


def match_rows(old: Summary, new: Summary) -> dict[int, int]:
    """New row -> old row: by config; else by summary settings; else as the only case of a problem in both files."""
    settings = [name for name in old.settings if name in new.settings]
    problem = [name for name in problem_columns(old) if name in settings]
    matches: dict[int, int] = {}
    for names in (["slot"], ["device", "kernel", *settings], ["kernel", *settings], settings, problem):
        taken = set(matches.values())
        old_groups = _groups(old, names)
        for key, rows in _groups(new, names).items():
            others = old_groups.get(key, [])
            if len(rows) == len(others) == 1 and rows[0] not in matches and others[0] not in taken:
                matches[rows[0]] = others[0]
    return matches


def judge(old: Sequence[float], new: Sequence[float], floor: float = DEFAULT_NOISE) -> tuple[Verdict, float, float]:
    """The verdict on two sets of samples, the change of their median, and the noise that it had to exceed."""
    before, after = median(old), median(new)
    change = after / before - 1
    noise = max(floor, _NOISE_MS / before, math.hypot(_uncertainty(old), _uncertainty(new)) / before)
    if abs(change) <= noise:
        return Verdict.SAME, change, noise
    return Verdict.SLOWER if change > 0 else Verdict.FASTER, change, noise


def _uncertainty(samples: Sequence[float]) -> float:
    """Half the median's 99% interval, or half of how far it wandered during the run if that is more.

    The interval lies between order statistics. It assumes no distribution, but does assume independent samples, and
    those of a GPU at its power cap follow the clock up and down.
    """
    ordered, count = sorted(samples), len(samples)
    outside = max(0, math.floor((count + 1 - _Z_99 * math.sqrt(count)) / 2))
    width = ordered[-1 - outside] - ordered[outside]
    if count >= _ENOUGH_FOR_QUARTERS:
        quarters = [median(samples[count * part // 4 : count * (part + 1) // 4]) for part in range(4)]
        width = max(width, max(quarters) - min(quarters))
    return width / 2


def _groups(summary: Summary, names: list[str]) -> dict[tuple[str, ...], list[int]]:
    """Keyed by text, since a column of numbers in one file is a column of text in a file that mixes the two."""
    return {tuple(map(as_text, key)): rows for key, rows in group_rows(summary, current_rows(summary), names).items()}


def _change(old_row: int, new_row: int, old: CaseRecord, new: CaseRecord, floor: float) -> Change:
    before, after = old.outcome, new.outcome
    outputs = tuple(name for name, value in after.checksums.items() if before.checksums.get(name, value) != value)
    worked, works = (outcome.status in (Status.PASSED, Status.NOT_VERIFIED) for outcome in (before, after))
    was_timed, is_timed = (min(each.samples.get("samples_ms", ()), default=0) > 0 for each in (before, after))
    change = noise = None
    if (worked and not works) or (after.status.failed and not before.status.failed):
        verdict = Verdict.BROKEN
    elif works and not worked:
        verdict = Verdict.FIXED
    elif works and was_timed and is_timed and on_host(old.columns.get("device")) == on_host(new.columns.get("device")):
        if old.columns.get("device") == new.columns.get("device"):
            floor = max(floor, _throttling_noise(before, after))
        verdict, change, noise = judge(before.samples["samples_ms"], after.samples["samples_ms"], floor)
    else:
        verdict = Verdict.UNTIMED
    lost_time = worked and was_timed and verdict == Verdict.UNTIMED
    return Change(verdict, old_row, new_row, change, noise, outputs, tuple(_differences(old, new)), lost_time)


def _throttling_noise(old: Outcome, new: Outcome) -> float:
    """A baseline shows how far throttling moved the times, roughly: no two kernels follow the clock alike."""
    if not (old.metrics.get("throttled") or new.metrics.get("throttled")):
        return 0
    shared = [name for name, samples in old.samples.items() if samples and new.samples.get(name)]
    drifts = [
        median(new.samples[name]) / median(old.samples[name]) - 1 for name in shared if name.startswith("baselines.")
    ]
    return _THROTTLING_MARGIN * min(map(abs, drifts), default=0)


def _differences(old: CaseRecord, new: CaseRecord) -> Iterator[str]:
    for name in _changed(old.sources, new.sources):
        yield f"source changed: {name}"
    for name in _changed(old.data_files, new.data_files):
        yield f"input file changed: {name}"
    for name in _changed(old.provenance, new.provenance):
        if name != "folder":  # where the experiment lay decides nothing
            yield f"environment changed: {_transition(name, old.provenance, new.provenance)}"
    settings = [name for name in _changed(old.columns, new.columns) if name != "device"]
    for name in settings:
        yield f"setting changed: {_transition(name, old.columns, new.columns)}"
    if old.slot != new.slot and not settings and old.columns.get("device") == new.columns.get("device"):
        yield "config changed: `kernelbed show --case` prints each one"
    if (old.outcome.status, new.outcome.status) == (Status.PASSED, Status.NOT_VERIFIED):
        yield "no longer verified"
    if all(on_host(record.columns.get("device")) and record.outcome.samples for record in (old, new)):
        yield "host times follow the machine's load, often by more than the noise shown"
    for side, record in (("old", old), ("new", new)):
        if record.outcome.metrics.get("throttled"):
            yield f"the GPU was throttled in the {side} run"


def _changed(old: Mapping[str, Cell], new: Mapping[str, Cell]) -> list[str]:
    return [name for name in {**old, **new} if as_text(old.get(name)) != as_text(new.get(name))]


def _transition(name: str, old: Mapping[str, Cell], new: Mapping[str, Cell]) -> str:
    return f"{name} {as_text(old.get(name)) or 'unset'} -> {as_text(new.get(name)) or 'unset'}"
