"""Problem lists: CSV files with one problem a row, as spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pipeline.config.operations import operations_by_builtin
from pipeline.config.schema import Config, Value
from pipeline.errors import ConfigError, suggestion

MAX_BYTES = 16 << 20
NAME = "name"
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
_TENSOR_FIELDS = ("layout", "dtype", "stride")
_DOTTED_KEY = re.compile(r"(problem|tensors|kernel|init|verify|timing)(\.\w+)+", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_PAIR = re.compile(r"\[\s*[+-]?\d+\s*,\s*[+-]?\d+\s*\]", re.ASCII)
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")

Row = tuple[int, list[str]]  # line number, cells


def read_problems(path: Path, base: Config, max_rows: int) -> tuple[dict[str, list[Value]], list[str]]:
    """Each column's values by config key, and each row's name ("" where there is none)."""
    text = _read(path)
    known = _known_columns(base)
    try:
        separator, (header_line, header) = _find_header(text, known, path)
        rows = list(islice((row for row in _rows(text, separator) if row[0] > header_line), max_rows + 1))
    except csv.Error as error:
        raise ConfigError(f"{path}: this is not a CSV file ({error}).") from None
    if not rows:
        raise ConfigError(f"{path}: there is no problem below the header on line {header_line}.")
    if len(rows) > max_rows:
        raise ConfigError(f"{path}: it has more than the limit of {max_rows:,} problems. Split it.")
    keys = _keys(header, known, f"{path}, line {header_line}")
    numbers = {f"problem.{name}": value for name, value in base.problem.items() if type(value) in (int, float)}
    columns: dict[str, list[Value]] = {key: [] for key in keys if key and key != NAME}
    names = []
    for line, cells in rows:
        by_key = _by_key(keys, cells, f"{path}, line {line}")
        names.append(by_key.get(NAME, ""))
        for key, values in columns.items():
            values.append(_value(by_key.get(key, ""), numbers.get(key), f"{path}, line {line}, {key}"))
    return columns, names


def _read(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ConfigError(f"{path}: {size:,} bytes is past the limit of {MAX_BYTES >> 20} MiB. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"sweep.problems: cannot read {path} ({error.strerror}).") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: this is not UTF-8 text. Save it as CSV UTF-8.") from None


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield reader.line_num, stripped


def _known_columns(base: Config) -> dict[str, str]:
    """Config keys by the headers that stand for them."""
    known = {NAME: NAME, "seed": "seed"}
    for tensor in base.tensors:
        known |= {f"{tensor}_{field}": f"tensors.{tensor}.{field}" for field in _TENSOR_FIELDS}
    known |= {name: f"kernel.params.{name}" for name in base.kernel.params}
    operation = operations_by_builtin().get(str(base.kernel.builtin))
    known |= {name: f"problem.{name}" for name in (*base.problem, *(operation.problem if operation else ()))}
    return known | {key: key for key in known.values()}


def _key(header: str, known: dict[str, str]) -> str | None:
    if header in known:
        return known[header]
    spelling = re.sub(r"[\s-]+", "_", header).lower()
    matches = {key for name, key in known.items() if name.lower() == spelling}
    if len(matches) == 1:
        return matches.pop()
    return header if _DOTTED_KEY.fullmatch(header) else None


def _find_header(text: str, known: dict[str, str], path: Path) -> tuple[str, Row]:
    """The row near the top that names the most keys, and the separator under which it does."""
    candidates = [
        (sum(_key(cell, known) is not None for cell in row[1]), separator, row)
        for separator in _SEPARATORS
        for row in islice(_rows(text, separator), _TITLE_ROWS)
    ]
    score, separator, row = max(candidates, key=lambda candidate: candidate[0], default=(0, "", (0, [])))
    if not score:
        names = ", ".join(name for name in known if "." not in name)
        raise ConfigError(f"{path}: no header row was found. Name the columns with dotted keys, or from: {names}.")
    return separator, row


def _keys(header: list[str], known: dict[str, str], where: str) -> list[str]:
    keys: list[str] = []
    for cell in header:
        key = _key(cell, known) if cell else ""
        if key is None:
            hint = suggestion(cell, (name for name in known if "." not in name))
            raise ConfigError(f"{where}: the column {cell!r} is no key of this experiment; rename or delete it. {hint}")
        if key and key in keys:
            raise ConfigError(f"{where}: two columns set {key}. Delete one.")
        keys.append(key)
    return keys


def _by_key(keys: list[str], cells: list[str], where: str) -> dict[str, str]:
    for index, cell in enumerate(cells):
        if cell and (index >= len(keys) or not keys[index]):
            raise ConfigError(f"{where}: {cell!r} is in column {index + 1}, which has no header. Name or delete it.")
    return dict(zip(keys, cells, strict=False))


def _value(cell: str, default: Value, where: str) -> Value:
    """`default` is the config's own value, where that is a number."""
    if not cell:
        raise ConfigError(f"{where}: the cell is empty. Fill it in, or delete the row.")
    if not _NUMBER.fullmatch(cell) or not math.isfinite(float(cell)):
        if default is not None and not _PAIR.fullmatch(cell):
            raise ConfigError(f"{where}: {cell!r} is not a plain number. Write it like 4096 or 0.5, with no grouping.")
        return {"true": True, "false": False, "null": None}.get(cell.lower(), cell)
    if cell.lstrip("+-").isdigit():
        return int(cell)
    if not isinstance(default, float) and _MAY_BE_THOUSANDS.fullmatch(cell):
        raise ConfigError(f"{where}: {cell} is ambiguous. Write {cell.replace('.', '')} or {cell}0.")
    number = float(cell)
    return int(number) if number.is_integer() and not isinstance(default, float) else number
