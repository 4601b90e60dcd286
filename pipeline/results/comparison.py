"""Two results files, case by case."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from pipeline.errors import Status
from pipeline.results.digests import Timing
from pipeline.results.reader import Results
from pipeline.results.selection import current_rows, group_rows, problem_columns
from pipeline.results.summary import Cell, Summary, as_text
from pipeline.results.wording import on_host

# A GPU's medians move between runs by more than the samples of one run show: by a share, and by a fixed amount.
DEFAULT_NOISE = 0.015
_NOISE_MS = 0.00025
_KERNEL_NOISE_MS = 0.00005
_GAP_NOISE_MS = 0.002
_LONGEST_BY_KERNEL_TIME_MS = 0.15  # a longer run is traced too few times, and events are fine enough for it
_THROTTLING_MARGIN = 1.5
_WORKING = (Status.PASSED, Status.NOT_VERIFIED)


class Verdict(StrEnum):
    BROKEN = "broken"  # fails or is refused now, and was not
    MISSING = "missing"
    UNVERIFIED = "unverified"  # was held to a reference, and no longer is
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "same"
    FIXED = "fixed"
    NEW = "new"
    UNTIMED = "untimed"  # one side has no time that can be trusted, or only one side ran on a GPU


class Change(NamedTuple):
    verdict: Verdict
    old_row: int | None
    new_row: int | None
    time_change: float | None = None  # 0.05: the new median is 5% longer
    noise: float | None = None  # the smallest change that these samples could have shown
    outputs: tuple[str, ...] = ()  # tensors whose values differ
    differences: tuple[str, ...] = ()  # in sources, settings and environment
    lost_time: bool = False  # it had a time, and has none now to hold against that
    is_by_kernel_time: bool = False
    code_changed: bool | None = None  # None: a side's machine code is not known

    def is_regression(self, threshold: float) -> bool:
        slower = self.verdict == Verdict.SLOWER and (self.time_change or 0) > threshold
        return slower or self.lost_time or self.verdict in (Verdict.BROKEN, Verdict.MISSING, Verdict.UNVERIFIED)


class _Side(NamedTuple):
    """One of the two cases of a change."""

    row: int
    status: Status
    slot: Cell
    device: Cell
    throttled: Cell
    machine_code: Cell
    launches: Cell
    settings: tuple[Cell, ...]
    origin: str
    checksums: dict[str, str]
    timings: dict[str, Timing]


def compare(
    old: Results, new: Results, noise: float = DEFAULT_NOISE, progress: Callable[[float], None] = lambda share: None
) -> list[Change]:
    """One change for each case that is not superseded, in the new file's order, and then the missing ones."""
    matches = match_rows(old.table, new.table)
    names = list(dict.fromkeys(["kernel", *old.table.settings, *new.table.settings]))
    before, after = _sides(old, names), _sides(new, names)
    changes = []
    for row in current_rows(new.table):
        if row in matches:
            changes.append(_change(before(matches[row]), after(row), names, noise))
        else:
            changes.append(Change(Verdict.NEW, None, row))
        progress(row / len(new))
    matched = set(matches.values())
    return changes + [Change(Verdict.MISSING, row, None) for row in current_rows(old.table) if row not in matched]


def match_rows(old: Summary, new: Summary) -> dict[int, int]:
    """New row -> old row: by config; else by summary settings; else as the only case of a problem in both files."""
    settings = [name for name in old.settings if name in new.settings]
    problem = [name for name in problem_columns(old) if name in settings]
    matches: dict[int, int] = {}
    most = min(len(current_rows(side)) for side in (old, new))
    for names in (["slot"], ["device", "kernel", *settings], ["kernel", *settings], settings, problem):
        if len(matches) == most:
            break
        taken = set(matches.values())
        old_groups = _groups(old, names)
        for key, rows in _groups(new, names).items():
            others = old_groups.get(key, [])
            if len(rows) == len(others) == 1 and rows[0] not in matches and others[0] not in taken:
                matches[rows[0]] = others[0]
    return matches


def judge(
    old: Timing, new: Timing, floor: float = DEFAULT_NOISE, floor_ms: float = _NOISE_MS
) -> tuple[Verdict, float, float]:
    """The verdict on two timings, the change of their median, and the noise that it had to exceed."""
    change = new.median / old.median - 1
    noise = max(floor, floor_ms / old.median, math.hypot(old.uncertainty, new.uncertainty) / old.median)
    if abs(change) <= noise:
        return Verdict.SAME, change, noise
    return Verdict.SLOWER if change > 0 else Verdict.FASTER, change, noise


def _groups(summary: Summary, names: list[str]) -> dict[tuple[str, ...], list[int]]:
    """Keyed by text, since a column of numbers in one file is a column of text in a file that mixes the two."""
    return {tuple(map(as_text, key)): rows for key, rows in group_rows(summary, current_rows(summary), names).items()}


def _sides(results: Results, names: list[str]) -> Callable[[int], _Side]:
    statuses = results.table["status"]
    columns = [results.table[name] for name in ("slot", "device", "throttled", "machine_code", "launches")]
    settings = list(zip(*(results.table[name] for name in names), strict=True))

    def side(row: int) -> _Side:
        digest = results.digest(row)
        slot, device, throttled, code, launches = (column[row] for column in columns)
        cells = Status(str(statuses[row])), slot, device, throttled, code, launches, settings[row]
        return _Side(row, *cells, digest.origin, *digest.unpack())

    return side


def _change(old: _Side, new: _Side, names: list[str], floor: float) -> Change:
    outputs = tuple(name for name, value in new.checksums.items() if old.checksums.get(name, value) != value)
    worked, works = old.status in _WORKING, new.status in _WORKING
    is_fine = _have_kernel_times(old, new)
    series, floor_ms = ("kernel_samples_ms", _KERNEL_NOISE_MS) if is_fine else ("samples_ms", _NOISE_MS)
    before, after = old.timings.get(series), new.timings.get(series)
    change = noise = None
    if (worked and not works) or (new.status.failed and not old.status.failed):
        verdict = Verdict.BROKEN
    elif works and not worked:
        verdict = Verdict.FIXED
    elif works and before and after and on_host(old.device) == on_host(new.device):
        verdict, change, noise = judge(before, after, max(floor, _throttling_noise(old, new)), floor_ms)
    else:
        verdict = Verdict.UNTIMED
    if new.status == Status.NOT_VERIFIED and old.status in (Status.PASSED, Status.INCORRECT):
        verdict = Verdict.UNVERIFIED
    lost_time = worked and before is not None and verdict == Verdict.UNTIMED
    code_changed = old.machine_code != new.machine_code if old.machine_code and new.machine_code else None
    differences = tuple(_differences(old, new, names))
    return Change(verdict, old.row, new.row, change, noise, outputs, differences, lost_time, is_fine, code_changed)


def _have_kernel_times(old: _Side, new: _Side) -> bool:
    """They leave out the gaps between launches, so they are no measure of a change in those."""
    gaps = []
    for side in (old, new):
        traced, timed = side.timings.get("kernel_samples_ms"), side.timings.get("samples_ms")
        if not (traced and timed) or traced.median > _LONGEST_BY_KERNEL_TIME_MS:
            return False
        gaps.append(timed.median - traced.median)
    return old.launches == new.launches and abs(gaps[1] - gaps[0]) <= _GAP_NOISE_MS


def _throttling_noise(old: _Side, new: _Side) -> float:
    """A baseline shows how far throttling moved the times, roughly: no two kernels follow the clock alike."""
    if old.device != new.device or not (old.throttled or new.throttled):
        return 0
    shared = [name for name in old.timings if name in new.timings and name.startswith("baselines.")]
    drifts = (abs(new.timings[name].median / old.timings[name].median - 1) for name in shared)
    return _THROTTLING_MARGIN * min(drifts, default=0)


def _differences(old: _Side, new: _Side, names: list[str]) -> Iterator[str]:
    yield from _origin_differences(old.origin, new.origin)
    settings = []
    if old.settings != new.settings:
        before, after = (dict(zip(names, side.settings, strict=True)) for side in (old, new))
        settings = [f"setting changed: {_transition(name, before, after)}" for name in _changed(before, after)]
    yield from settings
    if old.slot != new.slot and not settings and old.device == new.device:
        yield "config changed: `kernelbed show --case` prints each one"
    if (old.status, new.status) == (Status.PASSED, Status.NOT_VERIFIED):
        yield "no longer verified"
    if old.timings and new.timings and on_host(old.device) and on_host(new.device):
        yield "host times follow the machine's load, often by more than the noise shown"
    for label, side in (("old", old), ("new", new)):
        if side.throttled:
            yield f"the GPU was throttled in the {label} run"


@lru_cache(maxsize=1024)
def _origin_differences(old: str, new: str) -> list[str]:
    sources, data_files, provenance = zip(json.loads(old), json.loads(new), strict=True)
    versions = [name for name in _changed(*provenance) if name != "folder"]  # where the experiment lay decides nothing
    return [
        *(f"source changed: {name}" for name in _changed(*sources)),
        *(f"input file changed: {name}" for name in _changed(*data_files)),
        *(f"environment changed: {_transition(name, *provenance)}" for name in versions),
    ]


def _changed(old: Mapping[str, Cell], new: Mapping[str, Cell]) -> list[str]:
    return [name for name in {**old, **new} if as_text(old.get(name)) != as_text(new.get(name))]


def _transition(name: str, old: Mapping[str, Cell], new: Mapping[str, Cell]) -> str:
    return f"{name} {as_text(old.get(name)) or 'unset'} -> {as_text(new.get(name)) or 'unset'}"
