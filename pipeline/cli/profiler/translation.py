"""The experiment that the flags build up, and the flags that every operation reads alike."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from pipeline.cli.profiler.flags import Flags, check_count
from pipeline.config.tree import Tree, assign
from pipeline.config.yaml_text import read_file
from pipeline.errors import ConfigError
from pipeline.resources import CONF
from pipeline.tensor.dtypes import DTYPES

TYPE_NAMES = {name: f"f{name}" if name in ("e4m3", "e5m2") else name for name in DTYPES}  # ours: theirs
TYPES = {theirs: ours for ours, theirs in TYPE_NAMES.items()} | {name: name for name in DTYPES}
_INPUT_FOR_ACCUMULATOR = {"s32": "s8", "f16": "f16", "f64": "f64", "cf32": "cf32", "cf64": "cf64"}
TUNABLES = {  # flag and CSV column: the key under kernel.params
    "split_k_slices": "split_k",
    "swizzle_size": "group",
    **{f"cta_{axis}": f"tile_{axis}" for axis in "mnk"},
    **{f"inst_{axis}": f"instruction_{axis}" for axis in "mnk"},
    "cluster_m": "cluster_m",
    "cluster_n": "cluster_n",
    "stages": "stages",
}

Operand = tuple[str | None, str | None]  # type and layout; None is "any"


@dataclass
class Translation:
    kind: str  # as the report's name has it: gemm, spgemm or conv2d
    settings: Tree = field(default_factory=dict)
    axes: list[list[Tree]] = field(default_factory=list)  # fastest first; each step sets the same dotted keys
    notes: list[str] = field(default_factory=list)  # what could not be honoured

    def set(self, key: str, value: Any) -> None:
        if value is not None:
            self.settings = assign(self.settings, key, value)

    def sweep(self, steps: list[Tree]) -> None:
        steps = list({repr(step): step for step in steps}.values())
        for key in list(steps[0]) if steps else ():
            if all(step[key] == steps[0][key] for step in steps):
                self.set(key, steps[0][key])
                steps = [{name: value for name, value in step.items() if name != key} for step in steps]
        if len(steps) > 1:
            self.axes.append(steps)
        check_count("the flags together", math.prod(map(len, self.axes)))

    def sweep_key(self, key: str, values: list[Any]) -> None:
        self.sweep([{key: value} for value in values])

    def points(self) -> Iterator[Tree]:
        for steps in product(*reversed(self.axes)):
            yield {key: value for step in steps for key, value in step.items()}

    def experiment(self) -> Tree:
        """A file that `kernelbed FILE.yaml` runs to the same effect."""
        if not self.axes:
            return self.settings
        params = {key: [step[key] for step in axis] for axis in reversed(self.axes) for key in axis[0]}
        paired = [list(axis[0]) for axis in self.axes if len(axis[0]) > 1]
        hydra = {"mode": "MULTIRUN", "sweeper": {"params": params}}
        return self.settings | ({"sweep": {"paired": paired}} if paired else {}) | {"hydra": hydra}


def operands(flags: Flags, name: str, tensor: str, layouts: Mapping[str, str]) -> list[Operand]:
    found = []
    for item in flags.items(name) or [""]:
        element, layout, *strides = [*item.split(":"), "", ""]
        if any(strides):
            raise ConfigError(f"--{name}: write type:layout. For a leading dimension, add tensors.{tensor}.stride=N.")
        is_any = element in ("", "*") or (name == "C" and element.lower() == "void")
        dtype = None if is_any else flags.choose(name, element, TYPES)
        found.append((dtype, None if layout in ("", "*") else flags.choose(name, layout, layouts)))
    return found


def accumulators(flags: Flags) -> list[str]:
    return [flags.choose("accum", word, TYPES) for word in flags.items("accum") if word != "*"]


def usual_input(sums: Iterable[str | None]) -> str:
    """For the types that were given to the accumulator and the result."""
    return next((_INPUT_FOR_ACCUMULATOR[each] for each in sums if each in _INPUT_FOR_ACCUMULATOR), "bf16")


def usual_output(inputs: str) -> str:
    preset = CONF / "tensors" / f"{inputs}.yaml"
    return read_file(preset)["C"]["dtype"] if preset.exists() else inputs


def kernels(flags: Flags, job: Translation, builtins: Sequence[str], usual: str, simt: str) -> list[str]:
    """Sweeps the tunables, and returns the built-ins that were asked for."""
    classes = dict.fromkeys(("tensorop", "wmmatensorop", "wmma", "sptensorop"), usual) | {"simt": simt}
    by_class = [flags.choose("op_class", word, classes) for word in flags.items("op_class")]
    by_name = [word for word in flags.items("kernels") if word in builtins]
    if foreign := [word for word in flags.items("kernels") if word not in by_name]:
        message = f"{flags.typed('kernels')}={','.join(foreign)} names none of {', '.join(builtins)}"
        if flags.switch("error-on-no-match"):
            raise ConfigError(f"{message}.")
        tensors = "--Activation, --Filter and --Output" if job.kind == "conv2d" else "--A, --B and --C"
        job.notes.append(f"{message}, and is not applied. Choose types with {tensors}.")
    if usual in by_class or (by_name and by_class):
        job.notes.append(f"{flags.typed('op_class')} is not enforced: the op_class column tells which kind ran.")
    for flag, tunable in TUNABLES.items():
        job.sweep_key(f"kernel.params.{tunable}", flags.integers(flag))
    return by_name or by_class or [usual]
