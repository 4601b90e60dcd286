"""The summary as CSV, JSON or Markdown."""

import csv
import io
import json
import math
import re
from collections.abc import Callable

from pipeline.results import wording
from pipeline.results.summary import Cell, Summary, as_text

_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# An underscore between two letters or digits is never emphasis.
_MARKDOWN_SIGN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": " ", "\r": " "})


def spreadsheet_text(text: str) -> str:
    """A spreadsheet runs a cell such as =1+1 as a formula, unless an apostrophe comes first."""
    return f"'{text}" if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text) else text


def json_value(value: Cell) -> Cell:
    return as_text(value) if isinstance(value, float) and math.isinf(value) else value  # JSON has no infinity


def to_csv(summary: Summary, rows: list[int]) -> str:
    def field(value: Cell) -> str:
        return spreadsheet_text(value) if isinstance(value, str) else as_text(value)

    names, text = summary.names, io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(field, names))
    writer.writerows([field(summary[name][row]) for name in names] for row in rows)
    return text.getvalue()


def to_json(summary: Summary, rows: list[int]) -> str:
    names = summary.names
    cases = (json.dumps({name: json_value(summary[name][row]) for name in names}) for row in rows)
    return "[\n" + ",\n".join(cases) + "\n]\n"


def to_markdown(summary: Summary, rows: list[int]) -> str:
    """For people: the settings that differ and the main figures, with what all cases share underneath."""
    shared, differing, _, figures = wording.brief_columns(summary, rows)
    names = list(dict.fromkeys(["case", "status", "kernel", *differing, *figures]))
    columns = [wording.column_text(summary, name, rows) for name in names]
    lines = [
        list(map(_markdown_text, wording.titles(summary, names))),
        ["--:" if summary.kind(name) in ("int", "float") else "---" for name in names],
        *(list(map(_markdown_text, cells)) for cells in zip(*columns, strict=True)),
    ]
    common = wording.assignments({name: summary[name][row] for name in shared if name != "kernel" for row in rows[:1]})
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    return f"{table}\nAll cases: {_markdown_text(common)}\n" if common else table


FORMATS: dict[str, Callable[[Summary, list[int]], str]] = {".csv": to_csv, ".json": to_json, ".md": to_markdown}


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SIGN.sub(r"\\\g<0>", text).translate(_MARKDOWN_ENTITIES)
