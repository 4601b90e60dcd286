"""A user's `verify` section, planned into references."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from pipeline.config.array_expressions import array_names_in, is_builtin_value
from pipeline.config.expressions import rejoin, whole_number
from pipeline.config.files import digest, locate, locate_function
from pipeline.config.names import Names, extend
from pipeline.config.operations import known_operations
from pipeline.config.schema import Config, KernelConfig
from pipeline.device.launch import Argument, PointerArray, Scalar, Struct
from pipeline.errors import ConfigError, suggestion
from pipeline.subjects.cuda.plan import in_file_of, plan_kernel
from pipeline.subjects.protocol import TensorPlan
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.verify.allowance import DEEP_SUM, Arithmetic, least_depth
from pipeline.verify.computed import ComputedReference
from pipeline.verify.formulas import Expression, Function
from pipeline.verify.kernel import KernelReference
from pipeline.verify.output import CheckedOutput, Region
from pipeline.verify.reference import Reference
from pipeline.verify.stored import StoredReference
from pipeline.verify.user_check import UserCheck

LONG_SCAN = 2**16


def plan_references(config: Config, names: Names, tensors: Mapping[str, TensorPlan]) -> tuple[Reference, ...]:
    verify = config.verify
    if not verify.enabled:
        return ()
    planner = _Planner(config, names, tensors)
    expressions = [planner.expression(name) for name in verify.expect]
    references: list[Reference] = [
        replace(each, siblings=tuple(other for other in expressions if other is not each)) for each in expressions
    ]
    references += [planner.stored(name) for name in verify.stored]
    if verify.function:
        references.append(planner.function(verify.function))
    if verify.kernel:
        references.append(planner.kernel(verify.kernel))
    return tuple(references)


def plan_user_check(config: Config, names: Names, tensors: Mapping[str, TensorPlan]) -> UserCheck | None:
    if not config.verify.check:
        return None
    path, function = locate_function(config.verify.check, config.folder, "verify.check")
    outputs = tuple(name for name, tensor in tensors.items() if tensor.role in ("output", "inout"))
    return UserCheck(path, function, outputs, tuple(names.items()), config.verify.arrays)


def given_tolerance(name: str, config: Config) -> Tolerance | None:
    given = config.verify.tolerance.get(name)
    return Tolerance(given.atol, given.rtol) if given else None


def region(name: str, config: Config, spec: TensorSpec, names: Names) -> Region | None:
    if (given := config.verify.region.get(name)) is None:
        return None
    key = f"verify.region.{name}"
    text = ",".join(map(str, given)) if isinstance(given, list) else given
    parts = [part.strip() for part in rejoin(text.strip().removeprefix("[").removesuffix("]").split(","))]
    rank = len(spec.shape)
    at = parts.index("...") if "..." in parts else len(parts)
    if len(named := parts[:at] + parts[at + 1 :]) > rank:
        raise ConfigError(f"{key}: `{text}` has {len(named)} axes, but {name} has {rank}. Give one slice for each.")
    parts = parts[:at] + [":"] * (rank - len(named)) + parts[at + 1 :]
    bounds = tuple(_bounds(part, length, names, key) for part, length in zip(parts, spec.shape, strict=True))
    if spec.size and any(stop <= start for start, stop in bounds):
        raise ConfigError(f"{key}: `{text}` holds no element of {name}, whose shape is {spec.shape}. Widen it.")
    return bounds


def _bounds(text: str, length: int, names: Names, key: str) -> tuple[int, int]:
    ends = [whole_number(end, names, key) if end.strip() else None for end in text.split(":")]
    match ends:
        case [int(index)] if -length <= index < length:
            return index % length, index % length + 1
        case [first, last] | [first, last, None | 1]:
            start, stop, _ = slice(first, last).indices(length)
            return start, stop
    raise ConfigError(f"{key}: `{text}` is not a part of an axis of {length}. Write start:stop, with no step.")


class _Planner:
    def __init__(self, config: Config, names: Names, tensors: Mapping[str, TensorPlan]) -> None:
        self.config, self.names, self.tensors = config, names, tensors
        self.written = [name for name, tensor in tensors.items() if tensor.role != "input"]
        # An input that init leaves unfilled is readable; what comes of it is reported as NaN.
        self.readable = [name for name, tensor in tensors.items() if tensor.fill or tensor.role in ("input", "inout")]
        self.inputs = [tensor.spec for tensor in tensors.values() if tensor.role in ("input", "inout")]
        workspace = (tensor.spec for tensor in tensors.values() if tensor.role == "workspace")
        fills = [tensors[spec.name].fill for spec in self.inputs if not spec.dtype.is_integer]
        is_regular = all(fill and fill.kind in ("constant", "sequential") for fill in fills)
        self.arithmetic = Arithmetic.of(self.inputs, workspace, is_regular)
        self.thins = config.verify.thorough != "all"
        for group in ("expect", "stored", "tolerance", "region"):
            for name in getattr(config.verify, group):
                self._require_written(name, f"verify.{group}.{name}")

    def expression(self, output: str) -> ComputedReference:
        key, text, check = f"verify.expect.{output}", self.config.verify.expect[output], self._check(output)
        read = sorted(array_names_in(text, key))
        for name in read:
            if name in self.tensors and name not in self.readable:
                raise ConfigError(
                    f"{key}: {name} has no values before the launch. Give it role inout if the kernel reads it, "
                    "or compute it here from the inputs."
                )
            if name not in self.tensors and name not in self.names and not is_builtin_value(name):
                raise ConfigError(f"{key}: there is no `{name}`. {suggestion(name, [*self.readable, *self.names])}")
        tensors = tuple(name for name in read if name in self.tensors)
        values = tuple((name, self.names[name]) for name in read if name in self.names and name not in tensors)
        formula = Expression(output, text, tensors, values, None if tensors else check.shape)
        exact = self._exact_range([check], may_scan="cumsum" in str(text))
        return ComputedReference("expect", formula, (check,), self.arithmetic, exact, (), self.thins)

    def function(self, text: str) -> ComputedReference:
        key = "verify.function"
        path, function = locate_function(text, self.config.folder, key)
        if not self.written:
            raise ConfigError(f"{key}: the kernel writes no tensor. Give one role: output or inout.")
        # Params that the file never mentions stay out, so that a sweep over them shares one reference.
        words = _words(path, version := digest(path, key))
        values = tuple(
            (name, value) for name, value in self.names.items() if name in self.config.problem or name in words
        )
        outputs = sorted(self.written, key=lambda name: self.tensors[name].role == "workspace")
        results = sum(self.tensors[name].role != "workspace" for name in outputs)
        tensors, arrays = tuple(self.readable), self.config.verify.arrays
        formula = Function(path, function, version, tensors, tuple(outputs), results == 1, values, arrays)
        checks = tuple(map(self._check, outputs))
        exact = self._exact_range(checks[:results], may_scan=True)
        return ComputedReference("function", formula, checks, self.arithmetic, exact, (path,), self.thins)

    def stored(self, output: str) -> StoredReference:
        key, stored, check = f"verify.stored.{output}.path", self.config.verify.stored[output], self._check(output)
        path = locate(stored.path, self.config.folder, key)
        # A file cannot be probed, so any axis of a matrix may be the one that is summed.
        axes = [length for spec in self.inputs if len(spec.extent) > 1 for length in spec.extent]
        depth = max([least_depth(self.inputs, check.spec.size), *axes])
        return StoredReference(check, path, stored.dataset, digest(path, key), self.arithmetic, depth)

    def kernel(self, kernel: KernelConfig) -> KernelReference:
        key, tested = "verify.kernel", self.config.kernel
        if kernel.builtin:
            claim = next(name for name, keys in known_operations().items() if kernel.builtin in keys.builtins)
            raise ConfigError(f"{key}.builtin: a reference kernel is one of your own. Use verify.{claim}.")
        names = extend(self.names, kernel.params, f"{key}.params")
        specs = {name: tensor.spec for name, tensor in self.tensors.items()}
        launches = plan_kernel(in_file_of(tested, kernel), self.config, names, specs, key).launches
        arguments = [(*launch.args, *(value for _, value in launch.constants)) for launch in launches]
        used = tuple(dict.fromkeys(_tensors_in(sum(arguments, ()))))
        checks = tuple(self._check(name) for name in used if self.tensors[name].role in ("output", "inout"))
        if not checks:
            raise ConfigError(f"{key}.args: the reference kernel is given no output or inout tensor. Pass it one.")
        return KernelReference(launches, checks, used, self.arithmetic, self._exact_range(checks, may_scan=False))

    def _require_written(self, name: str, key: str) -> None:
        if name not in self.tensors:
            raise ConfigError(f"{key}: there is no tensor `{name}`. {suggestion(name, self.written or self.tensors)}")
        if name not in self.written:
            raise ConfigError(
                f"{key}: {name} is an input, which the kernel must leave as it is. "
                f"Set tensors.{name}.role to output, or to inout if the kernel reads it too."
            )

    def _check(self, name: str) -> CheckedOutput:
        spec = self.tensors[name].spec
        return CheckedOutput(spec, region(name, self.config, spec, self.names), given_tolerance(name, self.config))

    def _exact_range(self, checks: Sequence[CheckedOutput], may_scan: bool) -> tuple[int, int] | None:
        """Whole numbers to check on too, if an output sums so many terms that its tolerance could hide a lost one."""
        for check in checks:
            depth = least_depth(self.inputs, check.spec.size)
            if may_scan and max(check.shape) >= LONG_SCAN:
                depth = max(depth, *check.shape)
            if check.needs_default and depth >= DEEP_SUM:
                # Positive terms show every loss. Where their sum would outgrow the type, signed ones stay small.
                return (1, 3) if 16 * depth < 2**check.spec.dtype.precision else (-8, 8)
        return None


def _tensors_in(arguments: tuple[Argument, ...]) -> Iterator[str]:
    for argument in arguments:
        if isinstance(argument, Struct | PointerArray):
            yield from _tensors_in(argument.fields if isinstance(argument, Struct) else argument.pointers)
        elif not isinstance(argument, Scalar) and argument.tensor:
            yield argument.tensor


@lru_cache(maxsize=64)
def _words(path: Path, _version: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", path.read_text(encoding="utf-8-sig", errors="replace")))
