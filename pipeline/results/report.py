"""One HTML page that needs no network. This module chooses its data; report.js draws it."""

import html
import json
import math
import re
import shlex
from fnmatch import fnmatchcase
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from pipeline.errors import Status
from pipeline.results import wording
from pipeline.results.columns import OLD_NAMES, SPEED, without_old_names
from pipeline.results.export import json_value
from pipeline.results.reader import Results
from pipeline.results.record import CaseRecord, Outcome
from pipeline.results.selection import (
    contests,
    current_rows,
    problem_columns,
    problems,
    ranked_rows,
    short_name,
    sort_rows,
    telling_columns,
    warned_rows,
)
from pipeline.results.summary import Cell, Summary, as_text, varying

CASES_WITH_SAMPLES = 200
FAILURES_IN_DETAIL = 12


def render_report(results: Results) -> str:
    assets = files("pipeline.results")
    # Inside a script element, only "<" can end the data.
    data = json.dumps(page_data(results), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Template((assets / "report.html").read_text(encoding="utf-8")).substitute(
        title=html.escape(results.path.name),
        style=(assets / "report.css").read_text(encoding="utf-8"),
        data=data,
        plotly=get_plotlyjs(),
        script="\n".join(
            (assets / name).read_text(encoding="utf-8") for name in ("plots.js", "where.js", "table.js", "report.js")
        ),
    )


def page_data(results: Results) -> dict[str, Any]:
    summary, everything = results.table, list(range(len(results)))
    current = current_rows(summary)
    shared, differing, _, figures = wording.brief_columns(summary, everything)
    table = ["case", "status", *differing, *figures]
    drawn = _drawn_rows(summary, current)
    return {
        "counts": wording.status_counts(summary, everything),
        "unpublished": results.unpublished,
        "shared": wording.setting_fields({name: summary[name][row] for name in shared for row in everything[:1]}),
        "provenance": _provenance(results, current),
        "columns": {name: list(map(json_value, summary[name])) for name in summary.names},
        "shortNames": {name: short_name(name) for name in summary.names},
        "settings": ["device", "kernel", *summary.settings],
        "replay": f"kernelbed replay {shlex.quote(str(results.path))} --case",
        "warnings": [{"text": text, "rows": rows} for text, rows in warned_rows(summary, current).items()],
        "names": wording.short_names(summary.names),
        "table": [
            {"name": name, "title": title, "cells": wording.column_text(summary, name, everything)}
            for name, title in zip(table, wording.titles(summary, table), strict=True)
        ],
        "figures": [vars(column) for column in summary.columns.values() if column.better and column.format != "flag"],
        "numbers": [
            _number(summary, name) for name in (*summary.metrics, *summary.settings) if _can_plot(summary, name, drawn)
        ],
        "objective": {"column": summary.objective.column, "words": summary.objective.words},
        "lines": _lines(summary),
        "baselines": [
            {
                "key": name.removesuffix(".time_ms"),
                "title": summary.columns[name].title if name in summary.columns else name,
            }
            for name in summary.metrics
            if fnmatchcase(name, "baselines.*.time_ms")
        ],
        "current": current,
        "drawn": drawn,
        "best": [
            row for rivals in contests(summary, current) if rivals[1:] for row in ranked_rows(summary, rivals)[:1]
        ],
        "onHost": any(wording.on_host(summary["device"][row]) for row in drawn),
        **_axes(summary, current),
        "problems": problems(summary, current),
        "samples": {row: _samples(results, row) for row in _sampled_rows(summary, drawn)},
        "failures": _failures(results, current),
    }


def _can_plot(summary: Summary, name: str, rows: list[int]) -> bool:
    is_number = summary.kind(name) in ("int", "float") and name not in OLD_NAMES.values()
    return is_number and any(summary[name][row] is not None for row in rows)


def _number(summary: Summary, name: str) -> dict[str, object]:
    column = summary.columns.get(name)
    return {"name": name, "title": short_name(name), "isShare": bool(column and column.format == "share")}


def _lines(summary: Summary) -> dict[str, list[str]]:
    """What each case's detail says of the instruments' columns that the table leaves out."""
    own = (each for name, each in summary.described.items() if name not in SPEED and not name.startswith("baselines."))
    columns = [column for column in own if column.line and not column.in_table]
    labels: dict[str, list[str]] = {column.line: [] for column in columns}
    for row in range(len(summary)) if columns else ():
        cells = summary.row(row)
        for label, texts in labels.items():
            said = (each for each in columns if each.line == label and wording.is_worth_saying(each, cells[each.name]))
            texts.append(", ".join(wording.phrase(each, cells) for each in said))
    return labels


def _axes(summary: Summary, rows: list[int]) -> dict[str, list[str]]:
    """The settings that tell cases apart, by the part that they play in a plot."""
    problem = ["device", *sorted(problem_columns(summary), key=lambda name: name.startswith("problem."))]
    sizes = [name for name in problem if summary.kind(name) in ("int", "float")]
    without_twins = {tuple(summary[name][row] for row in rows): name for name in varying(summary, sizes, rows)[::-1]}
    return {
        "sizeColumns": list(without_twins.values())[::-1],
        "kindColumns": telling_columns(summary, rows, [name for name in problem if name not in sizes]),
        "tunedColumns": telling_columns(summary, rows, ["kernel", *summary.settings], given=problem),
    }


def _provenance(results: Results, rows: list[int]) -> dict[str, str]:
    """The versions that the first and last case ran with: a resumed or merged file may have several."""
    values: dict[str, dict[str, None]] = {}
    for row in (*rows[:1], *rows[-1:]):
        for name, value in _record(results, row, brief=True).provenance.items():
            values.setdefault(name, {})[as_text(value)] = None
    return {name: " / ".join(texts) for name, texts in values.items() if name != "folder"}


def _record(results: Results, row: int, brief: bool = False) -> CaseRecord:
    return results.record(str(results.table["case"][row]), brief)


def _drawn_rows(summary: Summary, rows: list[int]) -> list[int]:
    """Best first. Unverified cases are drawn only where no case passed, and the page says so."""
    unverified = (row for row in rows if summary["status"][row] == Status.NOT_VERIFIED and summary["time_ms"][row])
    return ranked_rows(summary, rows) or sort_rows(summary, unverified, ["time_ms"])


def _sampled_rows(summary: Summary, drawn: list[int]) -> list[int]:
    """Every problem's best, then every problem's second, and so on."""
    places = [(place, row) for group in problems(summary, drawn) for place, row in enumerate(group)]
    return [row for _, row in sorted(places)[:CASES_WITH_SAMPLES]]


def _samples(results: Results, row: int) -> dict[str, list[float]]:
    samples = without_old_names(_record(results, row, brief=True).outcome.samples)
    return {name: [float(f"{ms:.5g}") for ms in series if math.isfinite(ms)] for name, series in samples.items()}


def _failures(results: Results, rows: list[int]) -> dict[str, Any]:
    """One case for each cause before a second for any."""
    summary = results.table
    causes: dict[tuple[Cell, str], list[int]] = {}
    for row in rows:
        if Status(str(summary["status"][row])).failed:
            cause = as_text(summary["message"][row]).partition("\n")[0]
            causes.setdefault((summary["status"][row], cause), []).append(row)
    places = sorted((place, row) for group in causes.values() for place, row in enumerate(group))
    shown = [{"row": row, **_evidence(_record(results, row).outcome)} for _, row in places[:FAILURES_IN_DETAIL]]
    return {"count": len(places), "shown": shown}


def _evidence(outcome: Outcome) -> dict[str, Any]:
    """A map of the tensor that the message is about, and the names of the other wrong ones."""
    wrong = [name for name, check in outcome.verification.items() if not check.passed]
    meant = [name for name in wrong if outcome.message.startswith(f"{name}: ")] or wrong
    maps = [_error_map(outcome, name, counts) for name in meant if (counts := outcome.verification[name].error_map)]
    return {"maps": maps, "others": [name for name in wrong if name not in meant]}


def _error_map(outcome: Outcome, name: str, counts: list[list[int]]) -> dict[str, Any]:
    """With the number of elements in each cell, which a share needs."""
    rows, columns = len(counts), len(counts[0])
    if shape := _shape(outcome, name):
        *batch, height, width = (1, *shape)[-max(2, len(shape)) :]
        edges = [
            [-(-at * size // cells) for at in range(cells + 1)] for size, cells in ((height, rows), (width, columns))
        ]
        sizes = np.outer(*map(np.diff, edges)) * math.prod(batch)
    else:  # an earlier file that stored no tensors: only its message has their number
        total = re.match(rf"{re.escape(name)}: \d+ of (\d+) ", outcome.message)
        edges, sizes = None, np.full((rows, columns), int(total[1]) / rows / columns if total else np.max(counts))
    return {
        "tensor": name,
        "counts": counts,
        "shares": (counts / np.maximum(sizes, counts).clip(1)).tolist(),
        "edges": edges,
    }


def _shape(outcome: Outcome, name: str) -> tuple[int, ...]:
    check = outcome.verification[name]
    stored = [outcome.tensors.get(name), *(part.tensors.get("computed") for part in check.parts.values())]
    recorded = tuple(map(int, re.findall(r"\d+", str(check.attrs.get("shape", "")))))
    return next((tensor.shape for tensor in stored if tensor), recorded)
