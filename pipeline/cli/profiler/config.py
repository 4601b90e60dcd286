"""cutlass_profiler's flags, translated into an experiment."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from pipeline.cli.profiler.flags import Flags, check_count
from pipeline.config.tree import Tree, assign
from pipeline.config.yaml_text import read_file
from pipeline.errors import ConfigError
from pipeline.operations.gemm.keys import KEYS
from pipeline.resources import CONF
from pipeline.tensor.dtypes import DTYPES

TYPE_NAMES = {name: f"f{name}" if name in ("e4m3", "e5m2") else name for name in DTYPES}  # ours: theirs
LAYOUT_NAMES = {"row_major": "row", "column_major": "column"} | {
    f"{layout}_interleaved_{group}": f"{letter}k{group}"
    for layout, letter in (("row_major", "t"), ("column_major", "n"))
    for group in (2, 4, 16, 32, 64)
}
TUNABLES = {  # flag and CSV column: the key under kernel.params
    "split_k_slices": "split_k",
    "swizzle_size": "group",
    **{f"cta_{axis}": f"tile_{axis}" for axis in "mnk"},
    **{f"inst_{axis}": f"instruction_{axis}" for axis in "mnk"},
    "cluster_m": "cluster_m",
    "cluster_n": "cluster_n",
    "stages": "stages",
}
NOT_APPLIED = {
    "kernelbed checks exactly on integers, and other data against a derived bound": "epsilon nonzero-floor",
    "kernels are compiled on demand, not picked from a library; choose with --A, --B, --C and --cta_m": (
        "ignore-kernels kernels-file min_cc max_cc gemm_kind enable-kernel-performance-search "
        "enable-best-kernel-for-fixed-shape"
    ),
    "the built-in kernels choose this themselves": (
        "split_k_mode raster_order use_pdl cluster_k warps_m warps_n warps_k cluster_m_fallback "
        "cluster_n_fallback cluster_k_fallback enable_sm90_mixed_dtype_shuffle_test"
    ),
    "types are fixed when a kernel is compiled; use --A and --B": "runtime_input_datatype_a runtime_input_datatype_b",
    "the device's own figures are used": "compute-capability llc-capacity sm-count",
    "each launch is timed on its own, with the launch cost kept out": "sleep-duration use-cuda-graphs",
    "cuBLAS runs the fastest of its heuristic's top candidates": "library-algo-mode library-algos",
    "cases are reported as they finish": "print-kernel-before-running report-not-run",
    "metadata is u16, row-major, in logical order": "E",
}

_TYPES = {theirs: ours for ours, theirs in TYPE_NAMES.items()} | {name: name for name in DTYPES}
_LAYOUTS = {theirs: ours for ours, theirs in LAYOUT_NAMES.items()}
_LAYOUTS |= {"t": "row_major", "n": "column_major", "col": "column_major"}
_INPUT_FOR_ACCUMULATOR = {"s32": "s8", "f16": "f16", "f64": "f64", "cf32": "cf32", "cf64": "cf64"}
_DISTRIBUTIONS: dict[str, Tree] = {
    "uniform": {"kind": "uniform", "min": -4, "max": 4, "scale": 0},
    "gaussian": {"kind": "normal", "mean": 0, "stddev": 4, "scale": 0},
    "sequential": {"kind": "sequential", "start": 0, "delta": 4},
    "identity": {"kind": "identity"},
}


@dataclass
class Translation:
    is_sparse: bool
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


def translate(flags: Flags) -> Translation:
    is_sparse = flags.choice("operation", {"Gemm": False, "SparseGemm": True, "spgemm": True}, "Gemm")
    job = Translation(is_sparse)
    if "testlist-file" in flags:
        raise ConfigError("--testlist-file: not supported. For a list of problems, use -m sweep.problems=FILE.csv.")
    for step in (_problem, _kernel, _initialization, _verification, _timing):
        step(flags, job)
    job.set("device.ids", flags.integers("devices") if flags.integers("devices") not in ([], [0]) else None)
    job.set(
        "output.tensors",
        flags.choice("save-workspace", {"never": "none", "incorrect": "auto", "always": "all"}, "never"),
    )
    for reason, names in NOT_APPLIED.items():
        job.notes += [f"{flags.typed(name)} is not applied: {reason}." for name in names.split() if name in flags]
    return job


def _problem(flags: Flags, job: Translation) -> None:
    seed = flags.integer("seed")
    job.set("seed", seed)
    for name in "mnk":
        job.sweep_key(f"problem.{name}", flags.integers(name, seed or 0) or [1024])
    accumulators = [flags.choose("accum", word, _TYPES) for word in flags.items("accum") if word != "*"]
    operands = [[_operand(flags, name, item) for item in flags.items(name) or [""]] for name in "DCBA"]
    check_count("--A, --B, --C and --D", math.prod(map(len, operands)))
    job.sweep([_completed(a, b, c, d, accumulators) for d, c, b, a in product(*operands)])
    job.sweep_key("problem.alpha", flags.scalars("alpha"))
    job.sweep_key("problem.beta", flags.scalars("beta"))
    job.sweep_key("problem.batch", flags.integers("batch_count"))
    job.sweep_key("problem.accumulator", accumulators)


Operand = tuple[str | None, str | None]  # type and layout; None is "any"


def _operand(flags: Flags, name: str, item: str) -> Operand:
    element, layout, *strides = [*item.split(":"), "", ""]
    if any(strides):
        raise ConfigError(f"--{name}: write type:layout. For a leading dimension, add tensors.{name}.stride=N.")
    is_any = element in ("", "*") or (name == "C" and element.lower() == "void")
    return (
        None if is_any else flags.choose(name, element, _TYPES),
        None if layout in ("", "*") else flags.choose(name, layout, _LAYOUTS),
    )


def _completed(a: Operand, b: Operand, c: Operand, d: Operand, accumulators: list[str]) -> Tree:
    """Where cutlass_profiler would try every kernel in its library, this takes the one usual choice."""
    hints = [*accumulators, c[0], d[0]]
    inputs = (
        a[0] or b[0] or next((_INPUT_FOR_ACCUMULATOR[hint] for hint in hints if hint in _INPUT_FOR_ACCUMULATOR), "bf16")
    )
    preset = CONF / "tensors" / f"{inputs}.yaml"
    output = c[0] or d[0] or (read_file(preset)["C"]["dtype"] if preset.exists() else inputs)
    output_layout = c[1] or d[1] or "row_major"
    tensors = {
        "A": (inputs, a[1] or "row_major"),
        "B": (b[0] or inputs, b[1] or "column_major"),
        "C": (output, output_layout),
        "D": (d[0] or output, d[1] or output_layout),
    }
    return {
        f"tensors.{name}.{key}": value
        for name, values in tensors.items()
        for key, value in zip(("dtype", "layout"), values, strict=True)
    }


def _kernel(flags: Flags, job: Translation) -> None:
    usual = "gemm_sparse" if job.is_sparse else "gemm"
    classes = dict.fromkeys(("tensorop", "wmmatensorop", "wmma", "sptensorop"), usual) | {"simt": "gemm_simt"}
    by_class = [flags.choose("op_class", word, classes) for word in flags.items("op_class")]
    by_name = [word for word in flags.items("kernels") if word in KEYS.builtins]
    if foreign := [word for word in flags.items("kernels") if word not in by_name]:
        message = f"{flags.typed('kernels')}={','.join(foreign)} names none of {', '.join(KEYS.builtins)}"
        if flags.switch("error-on-no-match"):
            raise ConfigError(f"{message}.")
        job.notes.append(f"{message}, and is not applied. Choose types with --A, --B and --C.")
    if usual in by_class or (by_name and by_class):
        job.notes.append(f"{flags.typed('op_class')} is not enforced: the op_class column tells which kind ran.")
    kernels = by_name or by_class or [usual]
    if any((kernel == "gemm_sparse") != job.is_sparse for kernel in kernels):
        raise ConfigError("--operation: SparseGemm runs gemm_sparse, and Gemm the other kernels. Change one of them.")
    for flag, tunable in TUNABLES.items():
        job.sweep_key(f"kernel.params.{tunable}", flags.integers(flag))
    job.sweep_key("kernel.builtin", kernels)


def _initialization(flags: Flags, job: Translation) -> None:
    job.set("init.enabled", None if flags.switch("initialization-enabled", True) else False)
    if "initialization-provider" in flags:
        job.set("init.provider", flags.choice("initialization-provider", {"host": "host", "device": "device"}, ""))
    if not (text := flags.text("dist")):
        return
    kind, *pairs = text.split(",")
    init, densities = dict(flags.choose("dist", kind, _DISTRIBUTIONS)), {}
    for pair in pairs:
        key, _, value = ("scale:0" if pair == "integer" else pair).partition(":")
        if re.fullmatch("pnz[ABC]", key) and "scale" in init:
            densities[key[-1]] = flags.convert("dist", value, float)
        elif key in init and key != "kind":
            init[key] = flags.convert("dist", value, int if key == "scale" else float)
        elif key == "scale":
            job.notes.append(f"--dist: scale is not applied to {kind} data.")
        else:
            raise ConfigError(f"--dist: {kind} has no setting {key}. It takes: {', '.join(list(init)[1:]) or 'none'}.")
    if init.get("scale", 0) < 0:
        del init["scale"]
    job.set("init", init)
    for name, density in densities.items():
        job.set(f"tensors.{name}.init", init | {"density": density})


def _providers(flags: Flags, job: Translation, name: str, known: tuple[str, ...]) -> list[str]:
    choices = {word: word for word in ("cutlass", "cublas", "cudnn", "device", "host")}
    given = [flags.choose(name, word, choices) for word in flags.items(name)]
    job.notes += [f"{flags.typed(name)}: {word} is not applied." for word in given if word not in known]
    return [word for word in given if word in known]


def _verification(flags: Flags, job: Translation) -> None:
    job.set("verify.enabled", None if flags.switch("verification-enabled", True) else False)
    job.set("verify.references", _providers(flags, job, "verification-providers", ("device", "host", "cublas")) or None)


def _timing(flags: Flags, job: Translation) -> None:
    job.set("timing.enabled", None if flags.switch("profiling-enabled", True) else False)
    job.set("timing.warmup", flags.integer("warmup-iterations"))
    job.set("timing.samples", flags.integer("profiling-iterations") or None)
    job.set("timing.min_samples", flags.integer("min-iterations"))
    if (duration_ms := flags.integer("profiling-duration")) is not None:
        job.set("timing.budget_s", duration_ms / 1000)
    if (copies := flags.integer("workspace-count")) == 1:
        job.set("timing.mode", "warm")
    elif copies:
        job.notes.append("--workspace-count is not applied: the L2 cache is emptied before each sample.")
    providers = _providers(flags, job, "providers", ("cutlass", "cublas"))
    if "providers" in flags and "cublas" not in providers:
        job.set("timing.baseline", False)
    if flags.text("mode").lower() == "trace":
        for key, value in {"timing.enabled": False, "init.provider": "host", "verify.references": ["host"]}.items():
            job.set(key, value)
