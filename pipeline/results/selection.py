"""Filtering, sorting and ranking the rows of a summary."""

import operator
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from pipeline.errors import ConfigError, Status, suggestion
from pipeline.results.summary import (
    Cell,
    Summary,
    as_text,
    describes_problem,
    is_shared_by_rivals,
    swept_names,
    varying,
)

_CONDITION = re.compile(r"\s*(.+?)\s*(<=|>=|!=|==|=|<|>)\s*(.*?)\s*", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def short_name(name: str) -> str:
    """problem.m is m, kernel.params.BM is BM, tensors.A.dtype is A.dtype, and init.choice is init."""
    return re.sub(r"^(problem|kernel\.params|tensors(?=\..+\.))\.|^(\w+)\.choice$", r"\2", name)


def find_column(summary: Summary, name: str, flag: str) -> str:
    """The column that a user means by its full or short name."""
    if name in summary.cells:
        return name
    matches = [column for column in summary.names if short_name(column) == name]
    if len(matches) > 1:
        raise ConfigError(f"{flag}: {name} could be {' or '.join(matches)}. Give the full name.")
    if not matches:
        raise ConfigError(f"{flag}: these results have no column {name}. {suggestion(name, summary.names)}")
    return matches[0]


def find_columns(summary: Summary, names: str, flag: str) -> list[str]:
    return [find_column(summary, name.strip(), flag) for name in names.split(",") if name.strip()]


def filter_rows(summary: Summary, rows: Iterable[int], condition: str) -> list[int]:
    """The rows that meet a condition such as `m>=1024`, `status=passed,incorrect` or `kernel!=gemm_*`."""
    if not (match := _CONDITION.fullmatch(condition)):
        raise ConfigError(f"--where: {condition!r} is not a condition. Write one like status=passed or 'm>=1024'.")
    name, relation, wanted = match.groups()
    column = summary[find_column(summary, name, "--where")]
    if relation in _ORDERINGS:
        if (limit := _number(wanted)) is None:
            raise ConfigError(f"--where: {relation} needs a number, and {wanted!r} is not one.")
        holds = _ORDERINGS[relation]
        kept = {cell for cell in set(column) if (value := _number(cell)) is not None and holds(value, limit)}
    else:
        choices = [wanted, *(choice.strip() for choice in wanted.split(","))]
        if name == "status" and not any(_matches(status, choice) for status in Status for choice in choices):
            raise ConfigError(f"--where: {wanted} is not a status. {suggestion(wanted, Status)}")
        kept = {cell for cell in set(column) if any(_matches(cell, one) for one in choices) == (relation != "!=")}
    return [row for row in rows if column[row] in kept]


def sort_rows(summary: Summary, rows: Iterable[int], names: list[str], descending: bool = False) -> list[int]:
    """Rows without a value come last, whichever the direction."""
    rows = list(rows)
    for name in reversed(names):
        column = summary[name]
        keys_of = {row: (isinstance(column[row], str), column[row]) for row in rows if column[row] is not None}
        rows = sorted(keys_of, key=keys_of.__getitem__, reverse=descending) + [r for r in rows if r not in keys_of]
    return rows


def problem_columns(summary: Summary) -> list[str]:
    return [name for name in summary.settings if describes_problem(name)]


def group_rows(summary: Summary, rows: Iterable[int], names: Iterable[str]) -> dict[tuple[Cell, ...], list[int]]:
    keys = list(zip(*(summary[name] for name in names), strict=True)) or [()] * len(summary)
    groups: dict[tuple[Cell, ...], list[int]] = {}
    for row in rows:
        groups.setdefault(keys[row], []).append(row)
    return groups


def swept_columns(summary: Summary) -> list[str]:
    named = {name for names in set(summary["swept"]) for name in swept_names(names)}
    return [name for name in summary.settings if name in named]


def telling_columns(summary: Summary, rows: list[int], names: Iterable[str], given: Iterable[str] = ()) -> list[str]:
    """Leaves out each column that follows from the given ones and those before it. Swept columns go first."""
    swept, given = swept_columns(summary), list(given)
    kept: list[str] = []
    groups = len(group_rows(summary, rows, given))
    for name in sorted(varying(summary, names, rows), key=lambda name: name not in swept):
        if groups < len(rows) and (finer := len(group_rows(summary, rows, [*given, *kept, name]))) > groups:
            kept.append(name)
            groups = finer
    return kept


def problems(summary: Summary, rows: Iterable[int]) -> list[list[int]]:
    """The rows of each problem on each device."""
    return list(group_rows(summary, rows, ["device", *problem_columns(summary)]).values())


def contests(summary: Summary, rows: Iterable[int]) -> list[list[int]]:
    """The groups of rows that compete with each other."""
    return list(group_rows(summary, rows, filter(is_shared_by_rivals, ["device", *summary.settings])).values())


def current_rows(summary: Summary) -> list[int]:
    return [row for row, superseded in enumerate(summary["superseded"]) if not superseded]


def warned_rows(summary: Summary, rows: Iterable[int]) -> dict[str, list[int]]:
    """Each warning, with the rows that have it."""
    warnings, warned = summary["warnings"], dict[str, list[int]]()
    for row in rows:
        for warning in as_text(warnings[row]).splitlines():
            warned.setdefault(warning, []).append(row)
    return warned


def ranked_rows(summary: Summary, rows: Iterable[int]) -> list[int]:
    """The rows that may be best, best first: passed, measured and not superseded. The time breaks a tie."""
    status, superseded, objective = summary["status"], summary["superseded"], summary.objective
    values = summary[objective.column]
    eligible = sort_rows(
        summary, (row for row in rows if status[row] == Status.PASSED and not superseded[row]), ["time_ms"]
    )
    scores = {row: score for row in eligible if (score := objective.score(values[row])) is not None}
    return sorted(scores, key=scores.__getitem__)


def best_rows(summary: Summary, rows: Iterable[int]) -> list[int]:
    """The best row of each contest, with the contests in the order of `rows`."""
    return [row for group in contests(summary, rows) for row in ranked_rows(summary, group)[:1]]


def _matches(cell: Cell, wanted: str) -> bool:
    text, wanted = as_text(cell).lower(), wanted.lower()
    if text == wanted or ("*" in wanted and fnmatchcase(text, wanted.replace("[", "[[]"))):
        return True
    return isinstance(cell, int | float) and cell == _number(wanted)


def _number(value: Cell) -> float | None:
    try:
        return None if value is None else float(value)
    except ValueError:
        return None
