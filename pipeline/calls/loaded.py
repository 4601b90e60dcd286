"""The winners of a sweep, as one function."""

import math
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from pipeline.calls.arrays import LIBRARIES, SIGNERS, Described, Library, describe_all
from pipeline.calls.candidate import Candidate
from pipeline.calls.prepared import CALLS_KEPT, Prepared
from pipeline.calls.python_call import PythonCall
from pipeline.calls.site import facts_of
from pipeline.calls.sizes import Values
from pipeline.errors import CaseError, ConfigError, KernelbedError, NotSupported, Status, suggestion
from pipeline.operations.baselines import plan_subject
from pipeline.operations.protocol import Operation
from pipeline.results.reader import Results, open_results
from pipeline.results.selection import contests, current_rows, group_rows, problem_columns, ranked_rows
from pipeline.results.summary import varying
from pipeline.results.wording import is_doubt
from pipeline.subjects.protocol import Subject
from pipeline.subjects.python.arrays import as_strided
from pipeline.subjects.python.function import PythonFunction
from pipeline.sweep.rebuild import Rebuilder
from pipeline.tensor.functions import parameter_name

_MOST_FAILURES = 8  # to compile or to plan, before a call gives up

Function = Callable[[Mapping[str, Any]], Any]


def load(results: "str | os.PathLike[str] | Results", *, verify: bool = False) -> "Loaded":
    """The winners of a sweep, as a function of its tensors and problem values. This runs the file's code.

    With `verify`, the first call at each new size waits for that size to pass all the experiment's checks.
    """
    return Loaded(results.path if isinstance(results, Results) else Path(results), verify)


class _Fit(NamedTuple):
    order: tuple[object, ...]  # the least is tried first
    row: int
    values: Values


class Loaded:
    """Call it with arrays and problem values, by name. It returns the outputs, and makes those that are left out."""

    def __init__(self, path: Path, verify: bool) -> None:
        self._results = results = open_results(path)
        self._table = table = results.table
        passed = [row for row in current_rows(table) if table["status"][row] == Status.PASSED]
        if not passed:
            results.close()
            raise ConfigError(f"{path}: no case in it passed, and only those are used. `kernelbed show` says why.")
        self._rank = {  # cases that were not timed come last
            row: rank
            for rows in contests(table, passed)
            for rank, row in enumerate(dict.fromkeys([*ranked_rows(table, rows), *rows]))
        }
        kinds = [name for name in problem_columns(table) if not all(map(_is_number_or_absent, table[name]))]
        self._families = list(group_rows(table, self._rank, kinds).values())
        folder = TemporaryDirectory(prefix="kernelbed-load-")
        weakref.finalize(self, folder.cleanup)
        weakref.finalize(self, results.close)
        rebuilder = Rebuilder(results, Path(folder.name).resolve(), ())
        self._candidate = cache(lambda row: Candidate(rebuilder, results.record(str(table["case"][row]))))
        self._verified: set[Hashable] | None = set() if verify else None
        self._functions: dict[Hashable, Function] = {}
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<kernel loaded from {self._results.path}>"

    def __call__(self, /, *unnamed: Any, **arguments: Any) -> Any:
        if unnamed:
            raise ConfigError(f"{self._results.path}: give each array and value by its name in the experiment, as x=x.")
        key = (*arguments, *[SIGNERS[type(each)](each) for each in arguments.values()])
        if not (function := self._functions.get(key)):
            with self._lock:
                if len(self._functions) >= CALLS_KEPT:
                    self._functions.clear()
                function = self._functions[key] = self._prepare(arguments)
        return function(arguments)

    def _prepare(self, arguments: Mapping[str, Any]) -> Function:
        spelt = {_tensor_name(name): name for name, value in arguments.items() if value is not None}
        arrays = {name: arguments[key] for name, key in spelt.items() if LIBRARIES[type(arguments[key])]}
        given = {name: _plain(arguments[key]) for name, key in spelt.items() if name not in arrays}
        if not arrays:
            raise ConfigError(f"{self._results.path}: pass at least one array, since the arrays decide the device.")
        library, described = describe_all(arrays)
        gpu = next(iter(described.values())).gpu
        failures: list[KernelbedError] = []
        broken: dict[str, None] = {}
        for _, row, values in sorted(self._fits(described, given, gpu)):
            candidate = self._candidate(row)
            try:
                operation = candidate.operation(values, gpu)
                if constraint := candidate.broken_constraint(operation):
                    broken[constraint] = None
                    continue
                candidate.check(operation, described, values)
                subject = plan_subject(operation, operation.config.kernel, "kernel")
                function = _function(operation, subject, library, arrays, spelt)
            except (CaseError, ConfigError) as error:
                failures.append(error)
                if len(failures) == _MOST_FAILURES:
                    break
                continue
            self._vouch_for(row, operation, subject, values, gpu)
            return function
        if failures:
            raise failures[0]
        at = ", ".join(f"{name}={value}" for name, value in values.items())
        raise ConfigError(f"sweep.constraints: at {at}, every case that passed breaks `{'` or `'.join(broken)}`.")

    def _fits(self, arrays: Mapping[str, Described], given: Values, gpu: int | None) -> list[_Fit]:
        """Every case that is for such arrays."""
        fits: list[_Fit] = []
        refusals: list[KernelbedError] = []
        for rows in self._families:
            try:
                fits += self._fits_in(rows, arrays, given, gpu)
            except (CaseError, ConfigError) as error:
                refusals.append(error)
        if not fits:  # of several types, the one that matches has most to say
            raise next((each for each in refusals if "its type is" not in str(each)), refusals[0])
        outputs = self._candidate(fits[0].row).operation(fits[0].values, gpu).tensors
        for column in varying(self._table, problem_columns(self._table), (fit.row for fit in fits)):
            section, name = column.split(".")[:2]
            is_open = section == "problem" and name in self._candidate(fits[0].row).problem
            if name not in (*arrays, *fits[0].values) and (
                is_open or (name in outputs and outputs[name].role == "output")
            ):
                raise ConfigError(f"{name}: the sweep has several values of {column}, so pass {name}= to choose one.")
        return fits

    def _fits_in(
        self, rows: list[int], arrays: Mapping[str, Described], given: Values, gpu: int | None
    ) -> Iterator[_Fit]:
        table, first = self._table, self._candidate(rows[0])
        as_swept = first.operation({}, gpu)
        names = [*first.problem, *as_swept.tensors]
        for name in (name for name in (*arrays, *given) if name not in names):
            raise ConfigError(f"{name}: the experiment has no such tensor or problem value. {suggestion(name, names)}")
        for name in arrays.keys() & first.problem.keys():
            raise ConfigError(f"{name}: this is a problem value, and not a tensor. Pass a number.")
        for name, value in given.items():
            if name not in first.problem:
                raise ConfigError(f"{name}: this is a {type(value).__name__}. Pass a NumPy, PyTorch or DLPack array.")
            swept = as_swept.names[name]
            if (isinstance(swept, str | bool) or isinstance(value, str | bool)) and value != swept:
                raise ConfigError(f"{name}: no case passed with {value!r}. Sweep it, or pass {swept!r}.")
        values = first.sizes.read(arrays, given)
        first.check(first.operation(values, gpu), arrays, values)
        sizes = values.keys() & set().union(*map(first.sizes.names_behind, names))
        device = "host" if gpu is None else facts_of(gpu).name
        for row in rows:
            swept = {name: table[f"problem.{name}"][row] for name in values}
            differing = sum(swept[name] != values[name] for name in values.keys() - sizes)
            distance = sum(_distance(swept[name], values[name]) for name in sizes)
            yield _Fit(
                (self._rank[row] > 0, table["device"][row] != device, differing, distance, self._rank[row]), row, values
            )

    def _vouch_for(self, row: int, operation: Operation, subject: Subject, values: Values, gpu: int | None) -> None:
        candidate = self._candidate(row)
        case = f"case {candidate.record.case} of {self._results.path}"
        if self._verified is not None:
            builds = tuple(each.build for each in subject.launches)
            if (key := (row, gpu, builds, *(each.spec for each in operation.tensors.values()))) not in self._verified:
                candidate.verify(values, gpu)
                self._verified.add(key)
        elif not self._table["thorough"][row]:
            warnings.warn(f"{case} had no thorough checks. load(..., verify=True) runs them.", stacklevel=4)
        for warning in filter(is_doubt, candidate.record.outcome.warnings):
            warnings.warn(f"{case}: {warning}", stacklevel=4)


def _function(
    operation: Operation, subject: Subject, library: Library, arrays: Mapping[str, Any], spelt: Mapping[str, str]
) -> Function:
    tensors = operation.tensors
    outputs = [name for name, tensor in tensors.items() if tensor.role in ("output", "inout")]
    makes = {name: as_strided(tensors[name].spec) for name in outputs if name not in arrays}
    call: Callable[[Sequence[Any]], Sequence[Any]]
    if isinstance(subject, PythonFunction):
        call = PythonCall(subject, tensors, library, arrays, makes)
    elif subject.launches:
        call = Prepared(subject, tensors, operation.facts, library, arrays, makes)
    else:
        raise NotSupported(f"kernel: {subject.name} is a library, which cannot be loaded. Call it through PyTorch.")
    keys, pick = [spelt[name] for name in arrays], itemgetter(*map([*arrays, *makes].index, outputs))
    return lambda arguments: pick(call([arguments[key] for key in keys]))


def _tensor_name(argument: str) -> str:
    return argument[:-1] if parameter_name(argument[:-1]) == argument else argument


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else list(value) if isinstance(value, tuple) else value


def _is_number_or_absent(cell: object) -> bool:
    return cell is None or type(cell) in (int, float)


def _distance(swept: Any, value: Any) -> float:
    """Between two sizes, as their ratio."""
    return abs(math.log(max(swept, 0.5) / max(value, 0.5))) if type(swept) in (int, float) else 0
