"""How values read in tables, whether on a terminal, in Markdown or on a page."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from pipeline.errors import Status
from pipeline.results.columns import Column
from pipeline.results.selection import short_name, swept_columns, telling_columns
from pipeline.results.summary import Cell, Summary, as_text, describes_problem, varying

_ID_DIGITS = 8
_SETTINGS_ALWAYS_SHOWN = 6


def on_host(device: Cell) -> bool:
    return as_text(device).startswith("host")


def figure(value: Cell, digits: int = 4) -> str:
    """Significant digits, with an exponent only where a number is very large or small."""
    if not isinstance(value, float) or not math.isfinite(value) or value == 0:
        return as_text(value)
    if not 1e-3 <= abs(value) < 1e7:
        return f"{value:.{min(digits, 3) - 1}e}"
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def duration(milliseconds: Cell) -> str:
    if not isinstance(milliseconds, int | float):
        return as_text(milliseconds)
    return f"{figure(milliseconds * 1e3)} us" if milliseconds < 1 else f"{figure(float(milliseconds))} ms"


_FORMATS: dict[str, Callable[[float], str]] = {
    "duration": duration,
    "ratio": "{:.3f}x".format,
    "share": lambda share: f"{share:.1%}" if share < 1e4 else f"{figure(100.0 * share)}%",
    "error": partial(figure, digits=3),
    "count": lambda count: as_text(count) if count % 1 == 0 else figure(count),
}


def assignments(values: Mapping[str, Cell]) -> str:
    """Settings in brief: m=128 A.dtype=f16 BM=64."""
    names = short_names(values)
    return " ".join(f"{names[name]}={as_text(value)}" for name, value in values.items() if value is not None)


def setting_fields(settings: Mapping[str, Cell]) -> list[tuple[str, str]]:
    """Labelled lines for a heading. Some may be empty."""
    columns = {name: value for name, value in settings.items() if value is not None}
    problem = {name: value for name, value in columns.items() if name.startswith("problem.")}
    params = {name: value for name, value in columns.items() if name.startswith("kernel.params.")}
    tensors: dict[str, list[str]] = {}
    for name, value in columns.items():
        if describes_problem(name) and name not in problem:
            tensors.setdefault(name.removeprefix("tensors.").rpartition(".")[0], []).append(as_text(value))
    known = {"device", "kernel", *params, *filter(describes_problem, columns)}
    return [
        ("device", as_text(columns.get("device"))),
        ("kernel", f"{as_text(columns.get('kernel'))} {assignments(params)}".strip()),
        ("problem", assignments(problem)),
        ("tensors", ", ".join(f"{name} {' '.join(words)}" for name, words in tensors.items())),
        ("settings", assignments({name: value for name, value in columns.items() if name not in known})),
    ]


def status_counts(summary: Summary, rows: Sequence[int]) -> str:
    statuses, superseded = summary["status"], summary["superseded"]
    counts = Counter("superseded" if superseded[row] else statuses[row] for row in rows)
    parts = [f"{counts[status]:,} {status}" for status in (*Status, "superseded") if counts[status]]
    return counted(len(rows), "case") + (f": {', '.join(parts)}" if parts else "")


def is_doubt(warning: str) -> bool:
    """Whether the thorough checks gave it, of a kernel that passed."""
    return warning.startswith(("fragile", "race"))


def thorough_counts(summary: Summary, rows: Sequence[int]) -> str:
    thorough, warnings = summary["thorough"], summary["warnings"]
    fragile = sum(any(map(is_doubt, as_text(warnings[row]).splitlines())) for row in rows)
    text = f"{sum(bool(thorough[row]) for row in rows):,} had the thorough checks"
    return f"{text}, and {fragile:,} of those drew a warning" if fragile else text


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Each column's short name, or its full one where two would be alike."""
    short = {name: short_name(name) for name in names}
    taken = list(short.values())
    return {name: brief if taken.count(brief) == 1 else name for name, brief in short.items()}


class Brief(NamedTuple):
    """The columns for a table of some rows."""

    shared: list[str]  # settings that all the rows have in common
    differing: list[str]
    following: list[str]  # settings that differ too, but follow from those: a built-in's choices, a group's keys
    figures: list[str]


def brief_columns(summary: Summary, rows: list[int]) -> Brief:
    settings = ["device", "kernel", *summary.settings]
    differing = kept = varying(summary, settings, rows)
    if len(differing) > _SETTINGS_ALWAYS_SHOWN:
        main = [
            "device",
            "kernel",
            *swept_columns(summary),
            *(name for name in settings if name.startswith("problem.")),
        ]
        main += telling_columns(summary, rows, differing, main)
        kept = [name for name in differing if name in main]
    shared = [name for name in settings if name not in differing]
    return Brief(shared, kept, [name for name in differing if name not in kept], table_figures(summary, rows))


def table_figures(summary: Summary, rows: list[int]) -> list[str]:
    columns = [column for column in summary.columns.values() if column.in_table]
    cells = {column: map(summary[column.name].__getitem__, rows) for column in columns}
    names = [column.name for column in columns if any(is_worth_saying(column, value) for value in cells[column])]
    objective = summary.objective
    is_wanted = not objective.is_time and objective.column in summary.measured and objective.column not in names
    return [*names, objective.column] if is_wanted else names


def is_worth_saying(column: Column, value: Cell) -> bool:
    if column.format == "flag" and column.better:
        return value is not None and value != (column.better == "higher")
    return value is not None and value == value and (column.format, value) != ("status", Status.PASSED)


def titles(summary: Summary, names: list[str]) -> list[str]:
    """A column that a user asked for by name goes by that name."""
    titled = {name: column.title for name, column in summary.columns.items() if column.in_table}
    return [titled.get(name, short) for name, short in short_names(names).items()]


def column_text(summary: Summary, name: str, rows: list[int]) -> list[str]:
    column = summary[name]
    if name == "case":
        digits = _ID_DIGITS
        while len({as_text(case)[:digits] for case in column}) < len(column):
            digits += 2
        return [as_text(column[row])[:digits] for row in rows]
    if name == "status":
        superseded = summary["superseded"]
        return [as_text(column[row]) + (" (superseded)" if superseded[row] else "") for row in rows]
    if name == "time_ms":
        devices = summary["device"]
        return [timed(column[row], devices[row]) for row in rows]
    if name in summary.measured:
        described = summary.columns.get(name)
        return [value_text(described, column[row]) for row in rows]
    return [as_text(column[row]) for row in rows]


def timed(milliseconds: Cell, device: Cell) -> str:
    return duration(milliseconds) + (" host" if milliseconds is not None and on_host(device) else "")


def value_text(column: Column | None, value: Cell) -> str:
    if not column or isinstance(value, str | bool | None):
        return figure(value)
    return _FORMATS.get(column.format, figure)(value)


def phrase(column: Column, metrics: Mapping[str, Cell]) -> str:
    """A column's words on its line."""
    values = {**metrics, "": value_text(column, metrics[column.name])}
    template = column.phrase or f"{{}} {column.title}"
    return re.sub(r"\{([\w.]*)\}", lambda name: figure(values.get(name[1])), template).strip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
