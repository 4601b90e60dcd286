"""One HTML page that needs no network. This module chooses its data; report.js draws it."""

import html
import json
import math
from fnmatch import fnmatchcase
from importlib.resources import files
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs

from pipeline.errors import Status
from pipeline.results import wording
from pipeline.results.columns import without_old_names
from pipeline.results.export import json_value
from pipeline.results.reader import Results
from pipeline.results.record import CaseRecord
from pipeline.results.selection import (
    contests,
    current_rows,
    problem_columns,
    problems,
    ranked_rows,
    sort_rows,
    telling_columns,
)
from pipeline.results.summary import Cell, Summary, as_text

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
        script="\n".join((assets / name).read_text(encoding="utf-8") for name in ("plots.js", "report.js")),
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
        "columns": {name: list(map(json_value, summary[name])) for name in summary.names if name != "slot"},
        "names": wording.short_names(summary.names),
        "table": [
            {"name": name, "title": title, "cells": wording.column_text(summary, name, everything)}
            for name, title in zip(table, wording.titles(summary, table), strict=True)
        ],
        "figures": [vars(column) for column in summary.columns.values() if column.better and column.format != "flag"],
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


def _axes(summary: Summary, rows: list[int]) -> dict[str, list[str]]:
    """The settings that tell cases apart, by the part that they play in a plot."""
    problem = ["device", *sorted(problem_columns(summary), key=lambda name: name.startswith("problem."))]
    sizes = [name for name in problem if summary.kind(name) in ("int", "float")]
    return {
        "sizeColumns": telling_columns(summary, rows, sizes),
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
    """Fastest first. Unverified cases are drawn only where no case passed, and the page says so."""
    unverified = (row for row in rows if summary["status"][row] == Status.NOT_VERIFIED and summary["time_ms"][row])
    return ranked_rows(summary, rows) or sort_rows(summary, unverified, ["time_ms"])


def _sampled_rows(summary: Summary, drawn: list[int]) -> list[int]:
    """Every problem's fastest, then every problem's second, and so on."""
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
    shown = [{"row": row, "maps": _error_maps(results, row)} for _, row in places[:FAILURES_IN_DETAIL]]
    return {"count": len(places), "shown": shown}


def _error_maps(results: Results, row: int) -> list[dict[str, Any]]:
    outcome = _record(results, row).outcome
    maps = []
    for name, check in outcome.verification.items():
        if check.error_map:
            tensors = [outcome.tensors.get(name), *(part.tensors.get("computed") for part in check.parts.values())]
            shape = next(((1, 1, *tensor.shape)[-2:] for tensor in tensors if tensor), None)
            maps.append({"tensor": name, "counts": check.error_map, "shape": shape})
    return maps
