"""From a config to everything that a worker needs to run it. Planning touches no device."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from pipeline.compiler.program import Binary, Build
from pipeline.config.expressions import number
from pipeline.config.schema import Config, Expr
from pipeline.device.parameters import check_arguments
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError
from pipeline.measure.timing import EMPTY_BUILD, EVICT_BUILD
from pipeline.operations.custom.kernel import plan_kernel
from pipeline.operations.custom.tensors import Names, plan_tensors, scope
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.results.record import Value
from pipeline.stages import gemm
from pipeline.stages.checks import Pass, plan_passes
from pipeline.subjects.kernel import KernelPlan, TensorPlan
from pipeline.tensor_ops.compare import CHECKSUM_BUILD
from pipeline.tensor_ops.fill import fill_build
from pipeline.tensor_ops.guards import GUARDS_BUILD


@dataclass(frozen=True)
class Plan:
    config: Config
    tensors: Mapping[str, TensorPlan]  # the config's; the kernel's own workspace is in `kernel`
    kernel: KernelPlan
    passes: tuple[Pass, ...]  # the last one's data is what is timed and stored
    gemm: GemmProblem | None
    flops: float | None
    bytes: float | None
    times_on_gpu: bool

    @property
    def all_tensors(self) -> dict[str, TensorPlan]:
        return {**self.tensors, **{tensor.spec.name: tensor for tensor in self.kernel.workspace}}

    @property
    def outputs(self) -> list[str]:
        return [name for name, tensor in self.tensors.items() if tensor.role in ("output", "inout")]

    @property
    def builds(self) -> tuple[Build, ...]:
        return tuple(
            dict.fromkeys([*(launch.build for launch in self.kernel.launches), *self._of_references("builds")])
        )

    @property
    def helper_builds(self) -> tuple[Build, ...]:
        """Worth compiling ahead, but none of the case's own sources."""
        filled = {tensor.spec.dtype for tensor in self.tensors.values() if tensor.fill}
        own = [GUARDS_BUILD, CHECKSUM_BUILD, *map(fill_build, filled)]
        if self.times_on_gpu:
            own += [EMPTY_BUILD, EVICT_BUILD]
        return (*own, *self._of_references("helper_builds"))

    @property
    def python_files(self) -> tuple[Path, ...]:
        modules = (str(stage.get("_target_")).replace(":", ".").split(".")[0] for stage in self.config.stages)
        beside = [self.config.folder / f"{module}.py" for module in dict.fromkeys(modules) if module != "pipeline"]
        named = (*self._files("function", "python_files"), *filter(Path.is_file, beside))
        return tuple(dict.fromkeys(file for path in named for file in _with_neighbours(path, path.stat().st_ctime_ns)))

    @property
    def data_files(self) -> tuple[Path, ...]:
        return self._files("file", "data_files")

    @property
    def columns(self) -> dict[str, Value]:
        columns: dict[str, Value] = {"kernel": self.kernel.name}
        columns |= {f"kernel.params.{name}": value for name, value in self.kernel.params.items() if value is not None}
        return columns | problem_columns(self.tensors, self.gemm if self.config.kernel.builtin else None)

    def check(self, binaries: Mapping[Build, Binary]) -> None:
        specs = {name: tensor.spec for name, tensor in self.all_tensors.items()}
        for launch in self.kernel.launches:
            check_arguments(launch, binaries[launch.build], specs)

    def _of_references(self, attribute: str) -> list[Any]:
        checks = (check for each in self.passes for check in each.checks)
        return list(dict.fromkeys(item for check in checks for item in getattr(check.reference, attribute, ())))

    def _files(self, fill_kind: str, attribute: str) -> tuple[Path, ...]:
        fills = (tensor.fill for tensor in self.tensors.values())
        paths = [fill.path for fill in fills if fill and fill.kind == fill_kind and fill.path]
        return tuple(dict.fromkeys(paths + self._of_references(attribute)))


def problem_columns(tensors: Mapping[str, TensorPlan], builtin: GemmProblem | None) -> dict[str, Value]:
    """The parts of a problem that a config may leave to their defaults."""
    columns: dict[str, Value] = {}
    for name, tensor in tensors.items():
        columns[f"tensors.{name}.dtype"] = tensor.spec.dtype.name
        columns[f"tensors.{name}.layout"] = tensor.spec.layout.name
    if builtin:
        columns |= {"problem.accumulator": builtin.accumulator.name, "problem.operator": builtin.operator}
    return columns


def plan_case(config: Config, facts: DeviceFacts) -> Plan:
    problem = None
    if config.kernel.builtin:
        names = scope(replace(config, kernel=replace(config.kernel, params={})), facts)
        tensors, problem = gemm.builtin_problem(config, names)
        kernel = gemm.builtin_kernel(config, problem, facts)
    else:
        names = scope(config, facts)
        tensors = {tensor.spec.name: tensor for tensor in plan_tensors(config, names)}
        kernel = plan_kernel(config.kernel, config, names, {name: tensor.spec for name, tensor in tensors.items()})
        if operands := vars(config.verify)["gemm"]:
            problem = gemm.users_problem(operands, tensors, names)
            kernel = replace(kernel, math=operands.math or gemm.default_arithmetic(problem))
    return Plan(
        config,
        tensors,
        kernel,
        plan_passes(config, facts, names, tensors, kernel, problem),
        problem,
        flops=_amount(config.timing.flops, names, "timing.flops", problem.flops if problem else None),
        bytes=_amount(config.timing.bytes, names, "timing.bytes", problem.bytes if problem else None),
        times_on_gpu=facts.is_gpu and config.timing.enabled,
    )


@lru_cache(maxsize=64)
def _with_neighbours(path: Path, _changed: int) -> tuple[Path, ...]:
    """A Python file, and the modules that it imports from its own folder. Runs none of them."""
    finder = ModuleFinder([str(path.parent)])
    with suppress(SyntaxError, ValueError):  # reported with its line when the file is run
        finder.run_script(str(path))
    files = (getattr(module, "__file__", None) or "" for module in finder.modules.values())
    return (path, *(Path(file) for file in files if file.endswith(".py")))


def _amount(declared: Expr | None, names: Names, key: str, default: float | None) -> float | None:
    if declared is None:
        return default
    if not (amount := number(declared, names, key)) >= 0:
        raise ConfigError(f"{key}: {amount} is no count. Use 0 or more.")
    return amount
