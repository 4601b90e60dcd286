"""From a config to everything that a worker needs to run it. Planning touches no device."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.compiler.program import Binary, Build
from pipeline.config.expressions import number
from pipeline.config.files import locate_function, with_imports
from pipeline.config.schema import Config
from pipeline.device.launch import GATE_BUILD
from pipeline.device.parameters import check_arguments
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, Status
from pipeline.measure.peaks import Workload
from pipeline.measure.timing import EMPTY_BUILD, EVICT_BUILD, MARK_BUILD
from pipeline.operations.baselines import plan_baselines, plan_subject
from pipeline.operations.passes import plan_passes
from pipeline.operations.protocol import Baseline, Operation
from pipeline.operations.registry import operation_of
from pipeline.results.record import Value
from pipeline.subjects.protocol import Subject, TensorPlan, Unfit
from pipeline.tensor.functions import load_function
from pipeline.tensor_ops.compare import CHECKSUM_BUILD
from pipeline.tensor_ops.fill import fill_build
from pipeline.tensor_ops.guards import GUARDS_BUILD
from pipeline.verify.passes import Pass


@dataclass(frozen=True)
class Plan:
    operation: Operation
    subject: Subject
    passes: tuple[Pass, ...]  # the last one's data is what is timed and stored
    baselines: tuple[Baseline, ...]
    workload: Workload
    instruments: tuple[tuple[Path, str], ...]  # the user's, by file and name
    is_thorough: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._own_operation(), pickle.dumps(vars(self)))

    @property
    def config(self) -> Config:
        return self.operation.config

    @property
    def tensors(self) -> Mapping[str, TensorPlan]:
        return self.operation.tensors

    @property
    def all_tensors(self) -> dict[str, TensorPlan]:
        return {**self.tensors, **{tensor.spec.name: tensor for tensor in self.subject.workspace}}

    @property
    def outputs(self) -> list[str]:
        return [name for name, tensor in self.tensors.items() if tensor.role in ("output", "inout")]

    @property
    def builds(self) -> tuple[Build, ...]:
        own = (launch.build for subject in self._subjects for launch in subject.launches)
        return tuple(dict.fromkeys([*own, *self._of_references("builds")]))

    @property
    def helper_builds(self) -> tuple[Build, ...]:
        """Worth compiling ahead, but none of the case's own sources."""
        filled = {tensor.spec.dtype for tensor in self.tensors.values() if tensor.fill}
        own = [GUARDS_BUILD, CHECKSUM_BUILD, *map(fill_build, filled)]
        if self.operation.facts.is_gpu and self.config.timing.enabled:
            own += [GATE_BUILD, EMPTY_BUILD, EVICT_BUILD, MARK_BUILD]
        return (*own, *self._of_references("helper_builds"))

    @property
    def python_files(self) -> tuple[Path, ...]:
        modules = (str(stage.get("_target_")).replace(":", ".").split(".")[0] for stage in self.config.stages)
        beside = [self.config.folder / f"{module}.py" for module in dict.fromkeys(modules) if module != "pipeline"]
        extensions = (path for path, _ in (*self._own_operation(), *self.instruments))
        checks = (each.user_check.path for each in self.passes if each.user_check)
        named = (*checks, *self._files("function", "python_files"), *filter(Path.is_file, beside), *extensions)
        of_subjects = (path for subject in self._subjects for path in subject.files)
        return tuple(dict.fromkeys(file for path in (*of_subjects, *named) for file in with_imports(path)))

    @property
    def data_files(self) -> tuple[Path, ...]:
        return self._files("file", "data_files")

    @property
    def columns(self) -> dict[str, Value]:
        params = {f"kernel.params.{name}": value for name, value in self.subject.params.items() if value is not None}
        return {"kernel": self.config.kernel.name or self.subject.name} | params | problem_columns(self.operation)

    def check(self, binaries: Mapping[Build, Binary]) -> None:
        specs = {name: tensor.spec for name, tensor in self.all_tensors.items()}
        for launch in self.subject.launches:
            check_arguments(launch, binaries[launch.build], specs)

    def without(self, baseline: Baseline, status: Status, message: str) -> "Plan":
        """The baseline is not run, and is reported so."""
        subject = baseline.subject
        unfit = replace(baseline, subject=Unfit(subject.name, files=subject.files, status=status, message=message))
        return replace(self, baselines=tuple(unfit if each is baseline else each for each in self.baselines))

    @property
    def _subjects(self) -> tuple[Subject, ...]:
        return self.subject, *(baseline.subject for baseline in self.baselines)

    def _own_operation(self) -> list[tuple[Path, str]]:
        config = self.config
        return [locate_function(config.operation, config.folder, "operation")] if config.operation else []

    def _of_references(self, attribute: str) -> list[Any]:
        checks = (check for each in self.passes for check in each.checks)
        return list(dict.fromkeys(item for check in checks for item in getattr(check.reference, attribute, ())))

    def _files(self, fill_kind: str, attribute: str) -> tuple[Path, ...]:
        fills = (tensor.fill for tensor in self.tensors.values())
        paths = [fill.path for fill in fills if fill and fill.kind == fill_kind and fill.path]
        return tuple(dict.fromkeys(paths + self._of_references(attribute)))


def plan_case(config: Config, facts: DeviceFacts, is_sampled: bool = True) -> Plan:
    """`is_sampled`: whether the run picked this case for the checks of `verify.thorough=auto`."""
    operation = operation_of(config, facts)
    subject = plan_subject(operation, config.kernel, "kernel")
    return Plan(
        operation,
        subject,
        plan_passes(operation, subject),
        plan_baselines(operation, subject),
        _workload(operation),
        tuple(locate_function(text, config.folder, "instruments") for text in config.instruments),
        allows_thorough(config) and (is_sampled or config.verify.thorough == "all"),
    )


def allows_thorough(config: Config) -> bool:
    return config.verify.thorough != "none" and config.verify.enabled and config.timing.mode != "once"


def problem_columns(operation: Operation) -> dict[str, Value]:
    """The parts of a problem that a config may leave to their defaults."""
    columns: dict[str, Value] = {}
    for name, tensor in operation.tensors.items():
        columns[f"tensors.{name}.dtype"] = tensor.spec.dtype.name
        columns[f"tensors.{name}.layout"] = tensor.spec.layout.name
    return columns | operation.defaults()


def _workload(operation: Operation) -> Workload:
    """What the config declares comes first, then what the operation knows."""
    inputs = [tensor.spec.dtype for tensor in operation.tensors.values() if tensor.role in ("input", "inout")]
    narrowest = min(inputs, key=lambda dtype: (dtype.is_integer, dtype.bits), default=None)
    known, declared = operation.workload(), {}
    for name in ("flops", "bytes"):
        if (given := getattr(operation.config.timing, name)) is not None:
            declared[name] = number(given, operation.names, f"timing.{name}")
            if not declared[name] >= 0:
                raise ConfigError(f"timing.{name}: {declared[name]} is no count. Use 0 or more.")
    return replace(known, dtype=known.dtype or narrowest, **declared)  # type: ignore[arg-type]


def _unpickled(own_operation: list[tuple[Path, str]], fields: bytes) -> Plan:
    """The classes of a user's operation exist only once its file has run."""
    for path, name in own_operation:
        load_function(path, name, "operation")
    return Plan(**pickle.loads(fields))
