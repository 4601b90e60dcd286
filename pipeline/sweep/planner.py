"""From a point of a sweep to a case that is ready to compile."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import cuda.bindings
import numpy as np

from pipeline import __version__
from pipeline.compiler.compile import nvrtc_version
from pipeline.config.expressions import evaluate
from pipeline.config.request import Request, Resolved, dump
from pipeline.config.schema import Config
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import CaseError, ConfigError, Status
from pipeline.operations.plan import Plan, plan_case, problem_columns
from pipeline.operations.registry import operation_of, scope
from pipeline.results.objective import Objective
from pipeline.results.record import CaseRecord, Outcome, Value
from pipeline.sweep.devices import devices_for, limits_text
from pipeline.sweep.identity import Inputs, case_id, read_inputs, slot_id, with_files_read
from pipeline.sweep.space import Point

FILES_READ = "files_read"


@dataclass(frozen=True)
class Planned:
    case: str
    slot: str
    point: Point
    resolved: Resolved
    devices: tuple[DeviceFacts, ...]  # any of them may run it
    plan: Plan | Outcome | ConfigError  # or why there is none
    inputs: Inputs
    columns: dict[str, Value]

    @property
    def objective(self) -> Objective:
        return Objective(self.resolved.config.sweep.objective)

    def having_read(self, digests: Mapping[Path, str]) -> "Planned":
        inputs = with_files_read(self.inputs, digests, self.resolved.config.folder)
        return replace(self, case=case_id(self.slot, inputs), inputs=inputs)

    def with_result(self, result: Outcome | ConfigError) -> "tuple[Planned, Outcome | ConfigError]":
        """The files that the user's Python read enter the case's id, and a column names them for resume."""
        if isinstance(result, ConfigError) or not result.files_read:
            return self, result
        case = self.having_read(result.files_read)
        if case.inputs.files_read:
            result.metrics[FILES_READ] = "\n".join(case.inputs.files_read)
        return case, replace(result, files_read={})

    def record(self, result: Outcome | ConfigError) -> CaseRecord:
        tree, unresolved = self.resolved.tree, self.resolved.unresolved
        return CaseRecord(
            case=self.case,
            slot=self.slot,
            config=(config := dump(tree)),
            request=config if repr(unresolved) == repr(tree) else dump(unresolved),
            columns=self.columns,
            provenance=_provenance(self.devices[0]) | {"folder": str(self.resolved.config.folder)},
            sources=self.inputs.sources,
            data_files=self.inputs.data_files,
            outcome=as_outcome(result),
            swept=(*self.point.columns, *(["name"] if self.point.name else [])),
            objective=self.objective,
        )


def as_outcome(result: Outcome | ConfigError) -> Outcome:
    return result if isinstance(result, Outcome) else Outcome(Status.INVALID_PROBLEM, str(result))


def plan_point(request: Request, point: Point, constraints: list[str]) -> Planned | None:
    """None for a point that a constraint rules out."""
    try:
        resolved = request.resolve(point.values)
    except ConfigError as error:
        return _planned(point, _stand_in(request, point), error.with_traceback(None))
    try:
        if not satisfies(resolved.config, constraints):
            return None
    except ConfigError as error:
        return _planned(point, resolved, error.with_traceback(None))
    return plan_resolved(resolved, point)


def plan_resolved(resolved: Resolved, point: Point) -> Planned:
    config = resolved.config
    try:
        plan = plan_case(config, devices_for(config).devices[0], point.is_sampled)
        return _planned(point, resolved, plan, read_inputs(plan, config.folder))
    except ConfigError as error:
        return _planned(point, resolved, error.with_traceback(None))
    except CaseError as error:
        return _planned(point, resolved, Outcome(error.status, str(error)))


def satisfies(config: Config, constraints: list[str]) -> bool:
    names = scope(config, devices_for(config).devices[0]) if constraints else {}
    return all(evaluate(constraint, names, "sweep.constraints") for constraint in constraints)


def _stand_in(request: Request, point: Point) -> Resolved:
    """A point that does not resolve is recorded as the first point's config with its own values written in."""
    first = request.resolve({})
    tree = first.tree
    for key, value in point.values.items():
        tree = _with_value(tree, key.split("."), value)
    return replace(first, tree=tree, unresolved=tree, choices={})


def _with_value(tree: Any, path: list[str], value: object) -> Any:
    if not path:
        return value
    node = tree if isinstance(tree, dict) else {}
    return node | {path[0]: _with_value(node.get(path[0]), path[1:], value)}


def _planned(
    point: Point, resolved: Resolved, plan: Plan | Outcome | ConfigError, inputs: Inputs | None = None
) -> Planned:
    devices = devices_for(resolved.config).devices
    slot = slot_id(resolved.tree, resolved.config.folder, devices[0])
    inputs = inputs or Inputs()
    columns = _columns(
        point,
        resolved,
        devices[0],
        plan.columns if isinstance(plan, Plan) else _problem_columns(resolved.config, devices[0]),
    )
    return Planned(case_id(slot, inputs), slot, point, resolved, devices, plan, inputs, columns)


def _columns(point: Point, resolved: Resolved, facts: DeviceFacts, planned: Mapping[str, Any]) -> dict[str, Value]:
    config = resolved.config
    kernel = config.kernel
    columns: dict[str, Any] = {"device": _device_name(facts), "kernel": kernel.name or kernel.builtin or kernel.entry}
    columns["name"] = point.name or None
    columns |= {f"problem.{name}": value for name, value in config.problem.items()}
    columns |= {f"kernel.params.{name}": value for name, value in kernel.params.items()}
    for name, tensor in config.tensors.items():
        columns |= {f"tensors.{name}.dtype": tensor.dtype, f"tensors.{name}.layout": tensor.layout}
    columns |= {key: value for key, value in point.columns.items() if key not in columns}
    columns |= planned
    return {
        key: value if isinstance(value, Value) else str(value) for key, value in columns.items() if value is not None
    }


def _problem_columns(config: Config, facts: DeviceFacts) -> dict[str, Value]:
    """With the defaults filled in, so that a variant that cannot be planned has the same problem as its rivals."""
    with suppress(ConfigError, CaseError):
        return problem_columns(operation_of(config, facts))
    return {}


def _device_name(facts: DeviceFacts) -> str:
    return facts.name if facts.is_gpu else "host"


@cache
def _provenance(facts: DeviceFacts) -> dict[str, Value]:
    return {
        "device": _device_name(facts),
        "arch": facts.arch,
        "driver": facts.driver or "none",
        "nvrtc": nvrtc_version(),
        "python": platform.python_version(),
        "kernelbed": __version__,
        "numpy": np.__version__,
        "cuda_bindings": cuda.bindings.__version__,
    } | ({"limits": limits_text(facts)} if facts.is_gpu else {"host_runs": "ptx"})
