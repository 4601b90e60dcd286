"""cutlass_profiler's flags, translated into an experiment."""

import math
import re
from itertools import product

from pipeline.cli.profiler import conv, grouped
from pipeline.cli.profiler.flags import Flags, check_count
from pipeline.cli.profiler.translation import (
    Operand,
    Translation,
    accumulators,
    kernels,
    operands,
    usual_input,
    usual_output,
)
from pipeline.config.tree import Tree
from pipeline.errors import ConfigError
from pipeline.operations.gemm.keys import KEYS

LAYOUT_NAMES = {"row_major": "row", "column_major": "column"} | {
    f"{layout}_interleaved_{group}": f"{letter}k{group}"
    for layout, letter in (("row_major", "t"), ("column_major", "n"))
    for group in (2, 4, 16, 32, 64)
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

_KINDS = {"Gemm": "gemm", "SparseGemm": "spgemm", "spgemm": "spgemm", "Conv2d": "conv2d"}
_KINDS |= dict.fromkeys(("GroupedGemm", "grouped_gemm"), "grouped_gemm")
_KINDS |= dict.fromkeys(("BlockwiseGemm", "blockwise_gemm"), "blockwise_gemm")
SCALE_BLOCK = {"m": 1, "n": 128, "k": 128}
_LAYOUTS = {theirs: ours for ours, theirs in LAYOUT_NAMES.items()}
_LAYOUTS |= {"t": "row_major", "n": "column_major", "col": "column_major"}
_DISTRIBUTIONS: dict[str, Tree] = {
    "uniform": {"kind": "uniform", "min": -4, "max": 4, "scale": 0},
    "gaussian": {"kind": "normal", "mean": 0, "stddev": 4, "scale": 0},
    "sequential": {"kind": "sequential", "start": 0, "delta": 4},
    "identity": {"kind": "identity"},
}


def translate(flags: Flags) -> Translation:
    job = Translation(flags.choice("operation", _KINDS, "Gemm"))
    if "testlist-file" in flags:
        raise ConfigError("--testlist-file: not supported. For a list of problems, use -m sweep.problems=FILE.csv.")
    job.set("seed", flags.integer("seed"))
    own_steps = (conv.read_problem, conv.read_kernel) if job.kind == "conv2d" else (_problem, _kernel)
    for step in (*own_steps, _initialization, _verification, _timing):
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
    if job.kind == "grouped_gemm":
        grouped.read_sizes(flags, job)
    else:
        for name in "mnk":
            job.sweep_key(f"problem.{name}", flags.integers(name, flags.integer("seed") or 0) or [1024])
    if is_scaled := job.kind == "blockwise_gemm":
        _scales(flags, job)
    sums, given = accumulators(flags), [operands(flags, name, name, _LAYOUTS) for name in "DCBA"]
    check_count("--A, --B, --C and --D", math.prod(map(len, given)))
    job.sweep([_completed(a, b, c, d, sums, "e4m3" if is_scaled else None) for d, c, b, a in product(*given)])
    job.sweep_key("problem.alpha", flags.scalars("alpha"))
    job.sweep_key("problem.beta", flags.scalars("beta"))
    job.sweep_key("problem.batch", [] if job.kind == "grouped_gemm" else flags.integers("batch_count"))
    job.sweep_key("problem.accumulator", sums)


def _scales(flags: Flags, job: Translation) -> None:
    job.set("problem.scaling", "block")
    for axis, size in SCALE_BLOCK.items():
        if set(flags.integers(flag := f"scale_vec_size_{axis}")) - {0, size}:  # 0 is any
            raise ConfigError(f"{flags.typed(flag)}: kernelbed's scales cover 1 x 128 x 128 of m, n and k. Use {size}.")


def _completed(a: Operand, b: Operand, c: Operand, d: Operand, sums: list[str], usual: str | None) -> Tree:
    """Where cutlass_profiler would try every kernel in its library, this takes the one usual choice."""
    inputs = a[0] or b[0] or usual or usual_input([*sums, c[0], d[0]])
    output = c[0] or d[0] or usual_output(inputs)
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
    is_sparse = job.kind == "spgemm"
    usual = {"spgemm": "gemm_sparse", "grouped_gemm": "gemm_grouped"}.get(job.kind, "gemm")
    chosen = kernels(flags, job, KEYS.builtins, usual, "gemm_simt")
    if any((kernel == "gemm_sparse") != is_sparse for kernel in chosen):
        raise ConfigError("--operation: SparseGemm runs gemm_sparse, and Gemm the other kernels. Change one of them.")
    job.sweep_key("kernel.builtin", chosen)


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
        if job.kind == "conv2d":
            job.notes.append(f"--dist: pnz{name} is not applied to a convolution.")
        else:
            job.set(f"tensors.{name}.init", init | {"density": density})


def _library(job: Translation) -> str:
    return "cudnn" if job.kind == "conv2d" else "cublas"


def _providers(flags: Flags, job: Translation, name: str, known: tuple[str, ...]) -> list[str]:
    choices = {word: word for word in ("cutlass", "cublas", "cudnn", "device", "host")}
    given = [flags.choose(name, word, choices) for word in flags.items(name)]
    job.notes += [f"{flags.typed(name)}: {word} is not applied." for word in given if word not in known]
    return [word for word in given if word in known]


def _verification(flags: Flags, job: Translation) -> None:
    job.set("verify.enabled", None if flags.switch("verification-enabled", True) else False)
    known = ("device", "host", _library(job))
    job.set("verify.references", _providers(flags, job, "verification-providers", known) or None)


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
    providers = _providers(flags, job, "providers", ("cutlass", _library(job)))
    if "providers" in flags and _library(job) not in providers:
        job.set("timing.baseline", False)
    if flags.text("mode").lower() == "trace":
        for key, value in {"timing.enabled": False, "init.provider": "host", "verify.references": ["host"]}.items():
            job.set(key, value)
