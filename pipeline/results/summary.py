"""The table with one row a case."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pipeline.results.columns import OLD_ALWAYS_MEASURED, OLD_NAMES, Column, all_columns, with_both_names
from pipeline.results.objective import Objective
from pipeline.results.record import CaseRecord, Value

Cell = Value | None  # None: not measured, or not one of this case's keys

LEADING = ("case", "status", "message", "device", "kernel")
ALWAYS_MEASURED = ("time_ms", "time_ms_low", "time_ms_high", "tflops", "gbps", OLD_ALWAYS_MEASURED, "max_abs_error")
TRAILING = ("warnings", "superseded", "swept", "slot")
BOOKKEEPING = ("case", "status", "message", *TRAILING)

_EXACT_IN_FLOAT = 2**53


class Row(NamedTuple):
    known: Mapping[str, Cell]  # the case's id, status and settings
    measured: Mapping[str, Cell]
    described: Sequence[Column] = ()
    objective: str = Objective().text

    @classmethod
    def of(cls, record: CaseRecord, described: Sequence[Column]) -> "Row":
        outcome = record.outcome
        known = {
            **record.columns,
            "case": record.case,
            "slot": record.slot,
            "status": str(outcome.status),
            "message": outcome.message,
            "warnings": "\n".join(outcome.warnings),
            "swept": ",".join(record.swept),
        }
        return cls(known, outcome.metrics, described, record.objective.text)


@dataclass
class Summary:
    cells: dict[str, list[Cell]] = field(default_factory=dict)
    measured: set[str] = field(default_factory=set)
    described: dict[str, Column] = field(default_factory=dict)
    objective: Objective = field(default_factory=Objective)

    def __post_init__(self) -> None:
        self.row_of = {str(case): row for row, case in enumerate(self.cells.get("case", ()))}
        self.measured.update(ALWAYS_MEASURED)
        for new, old in OLD_NAMES.items():
            if old in self.measured and any(self[old]):
                self.cells[new] = self[old].copy()
                self.measured.add(new)
        for name in (*LEADING, *ALWAYS_MEASURED, *TRAILING):
            self.cells.setdefault(name, [None] * len(self))
        self._current_in_slot = {slot: row for row, slot in enumerate(self["slot"]) if not self["superseded"][row]}

    def __len__(self) -> int:
        return len(self.row_of)

    def __getitem__(self, name: str) -> list[Cell]:
        return self.cells.get(name) or [None] * len(self)

    def put(self, row: Row) -> None:
        """Add a case, or replace its row. Either way it supersedes the other cases in its slot."""
        measured, self.objective = with_both_names(row.measured), Objective(row.objective)
        self.described.update((column.name, column) for column in row.described)
        values: dict[str, Cell] = {**measured, **row.known, "superseded": False}
        for name in values:
            if name not in self.cells:
                self.cells[name] = [None] * len(self)
        self.measured.update(name for name in measured if name not in row.known)
        index = self.row_of.setdefault(str(values["case"]), len(self))
        if (earlier := self._current_in_slot.get(values["slot"])) is not None:
            self.cells["superseded"][earlier] = True
        self._current_in_slot[values["slot"]] = index
        for name, column in self.cells.items():
            value = values.get(name)
            if isinstance(value, str):
                value = sys.intern(value) or None
            column[index : index + 1] = (value if value == value else None,)  # NaN is how files spell None

    def row(self, index: int) -> dict[str, Cell]:
        return {name: column[index] for name, column in self.cells.items()}

    def as_row(self, case: str) -> Row:
        """For another summary to take."""
        cells = {name: value for name, value in self.row(self.row_of[case]).items() if value is not None}
        measured = {name: cells.pop(name) for name in self.cells if name in self.measured and name in cells}
        return Row(cells, measured, tuple(self.described.values()), self.objective.text)

    def oldest_first(self) -> list[str]:
        """The cases, in an order in which another summary can take them and supersede the same ones."""
        superseded = self["superseded"]
        return sorted(self.row_of, key=lambda case: not superseded[self.row_of[case]])

    @property
    def names(self) -> list[str]:
        return [*LEADING, *self.settings, *self.metrics, *TRAILING]

    @property
    def settings(self) -> list[str]:
        """The columns that come from the config, other than device and kernel: the problem's first."""
        names = [name for name in self.cells if name not in (*LEADING, *TRAILING) and name not in self.measured]
        return sorted(names, key=lambda name: (not name.startswith("problem."), not describes_problem(name)))

    @property
    def metrics(self) -> list[str]:
        return [name for name in self.cells if name in self.measured and name not in (*LEADING, *TRAILING)]

    @property
    def columns(self) -> dict[str, Column]:
        """The description of each measured column that has one."""
        return {name: column for name, column in all_columns(self.described).items() if name in self.measured}

    def kind(self, name: str) -> str:
        """The one type that holds all of a column's values: bool, int, float or str."""
        types = set(map(type, self[name])) - {type(None)}
        if not types:
            return "bool" if name == "superseded" else "float" if name in self.measured else "str"
        if types == {bool}:
            return "bool"
        if types == {int}:
            limit = _EXACT_IN_FLOAT if None in self[name] else 2**63 - 1
            return "int" if all(abs(value) <= limit for value in self[name] if isinstance(value, int)) else "str"
        return "float" if types <= {int, float} else "str"

    def array(self, name: str) -> np.ndarray:
        """A column as it is stored: gaps are "" in text, and NaN in numbers, which makes them floats."""
        kind, values = self.kind(name), self[name]
        if kind == "str":
            return np.array([as_text(value) for value in values], object)
        return np.array(values, float if None in values else kind)


def cells_from(values: list[Value], kind: str) -> list[Cell]:
    """The inverse of `Summary.array`."""
    restore: type = {"bool": bool, "int": int, "float": float, "str": str}.get(kind, type(values[0]))
    return [None if value == "" or value != value else restore(value) for value in values]


def swept_names(cell: Cell) -> tuple[str, ...]:
    return tuple(str(cell).split(",")) if cell else ()


def describes_problem(name: str) -> bool:
    return name.startswith("problem.") or (name.startswith("tensors.") and name.endswith((".dtype", ".layout")))


def is_shared_by_rivals(name: str) -> bool:
    """Cases compete only if they differ in nothing but the kernel and the keys under it. A name is only a label."""
    return name.partition(".")[0] != "kernel" and name != "name"


def varying(summary: Summary, names: Iterable[str], rows: Iterable[int]) -> list[str]:
    """Those of the columns that tell some of the rows apart."""
    rows = list(rows)
    return [name for name in names if len(set(map(summary[name].__getitem__, rows))) > 1]


def as_text(value: Cell) -> str:
    """A value as a config spells it, with nothing lost."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
