"""cutlass_profiler's Conv2d: its flags, its cells of the report, and its counts of bytes and flops."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from pipeline.cli.profiler.flags import Flags, check_count
from pipeline.cli.profiler.translation import (
    TYPE_NAMES,
    Operand,
    Translation,
    accumulators,
    kernels,
    operands,
    usual_input,
    usual_output,
)
from pipeline.config.expressions import whole_numbers
from pipeline.config.schema import Config, TensorConfig
from pipeline.config.tree import Tree
from pipeline.operations.conv.keys import KEYS, ROLES, WINDOW
from pipeline.tensor.dtypes import DTYPES, dtype

COLUMNS = (
    "conv_kind,n,h,w,c,k,r,s,p,q,g,pad_h,pad_w,stride_h,stride_w,dilation_h,dilation_w,Activation,Filter,Output,"
    "conv_mode,iterator_algorithm,alpha,beta,split_k_mode,split_k_slices,eq_gemm_provider,"
)

_SIZES = {"n": 1, "h": 16, "w": 16, "c": 64, "k": 64, "r": 3, "s": 3}  # with its defaults
_TENSORS = {"Activation": "X", "Filter": "W", "Output": "Y"}  # in every direction
_LAYOUTS = {"nhwc": "nhwc", "nchw": "nchw"}
_NOT_APPLIED = {
    "p": "it follows from h, r and the window",
    "q": "it follows from w, s and the window",
    "iterator_algorithm": "the built-in kernels choose this themselves",
    "eq_gemm_provider": "run the GEMM with --operation=Gemm",
}


def read_problem(flags: Flags, job: Translation) -> None:
    seed, directions = flags.integer("seed") or 0, {str(name): name for name in ROLES}
    job.sweep_key(
        "problem.direction", [flags.choose("conv_kind", word, directions) for word in flags.items("conv_kind")]
    )
    for name, usual in _SIZES.items():
        job.sweep_key(f"problem.{name}", flags.integers(name, seed) or [usual])
    job.sweep_key("problem.groups", flags.integers("g", seed))
    for name in WINDOW:
        down, across = (flags.integers(f"{name}_{axis}", seed) or [1] for axis in "hw")
        check_count(f"--{name}_h and --{name}_w", len(down) * len(across))
        job.sweep_key(f"problem.{name}", [h if h == w else f"[{h}, {w}]" for w, h in product(across, down)])
    sums, given = accumulators(flags), [operands(flags, *each, _LAYOUTS) for each in reversed(_TENSORS.items())]
    check_count("--Activation, --Filter and --Output", math.prod(map(len, given)))
    job.sweep([_completed({"X": x, "W": w, "Y": y}, sums) for y, w, x in product(*given)])
    for word in flags.items("conv_mode"):
        flags.choose("conv_mode", word, {"cross": None})
    job.sweep_key("problem.alpha", flags.scalars("alpha"))
    job.sweep_key("problem.beta", flags.scalars("beta"))
    job.sweep_key("problem.accumulator", sums)
    job.notes += [f"{flags.typed(name)} is not applied: {why}." for name, why in _NOT_APPLIED.items() if name in flags]


def _completed(given: Mapping[str, Operand], sums: list[str]) -> Tree:
    """Which tensors are inputs depends on the direction, so the narrowest type that is given is taken for theirs."""
    types = [name for name, _ in given.values() if name]
    narrowest = min((name for name in types if name != "s32"), key=lambda name: DTYPES[name].bits, default=None)
    inputs = narrowest or usual_input([*sums, *types])
    step: Tree = {"tensors.A.dtype": inputs, "tensors.B.dtype": inputs, "tensors.C.dtype": usual_output(inputs)}
    for tensor, (name, layout) in given.items():
        step |= {f"tensors.{tensor}.dtype": name, f"tensors.{tensor}.layout": layout or "nhwc"}
    return step


def read_kernel(flags: Flags, job: Translation) -> None:
    chosen = kernels(flags, job, KEYS.builtins, "conv2d", simt := "simt")
    steps = [("conv2d_tiled", simt) if name == simt else (name, None) for name in chosen]
    job.set("kernel.builtin", steps[0][0])  # even in a sweep, since it decides what `problem` may hold
    job.sweep([{"kernel.builtin": name, "kernel.params.op_class": op_class} for name, op_class in steps])


def cells(config: Config) -> dict[str, Any]:
    problem: Mapping[str, Any] = config.problem
    direction, groups = problem["direction"], problem["groups"]
    window = {
        f"{name}_{axis}": whole_numbers(problem[name], problem, f"problem.{name}")[end]
        for name in WINDOW
        for axis, end in (("h", 0), ("w", -1))
    }
    n, h, w, c, k, r, s = sizes = [problem[name] for name in _SIZES]
    p, q = (_outputs(*each, window) for each in (("h", h, r), ("w", w, s)))
    types = {
        tensor: dtype(
            str(config.tensors[tensor].dtype or config.tensors.get(role, TensorConfig()).dtype),
            f"tensors.{tensor}.dtype",
        )
        for tensor, role in zip(ROLES[direction].upper(), "ABC", strict=True)
    }
    # As in cutlass_profiler: the bytes are the GEMM's, with patches, and only fprop counts the groups.
    rows, columns, depth = {
        "fprop": (n * p * q, k, r * s * c // max(groups, 1)),
        "dgrad": (n * h * w, c, k * r * s),
        "wgrad": (k, r * s * c, n * p * q),
    }[direction]
    a, b, result = types.values()
    moved = (a.bits * rows // 8 + b.bits * columns // 8) * depth
    moved += (2 if problem["beta"] else 1) * (result.bits * rows // 8) * columns
    skipped = max(window["stride_h"] * window["stride_w"], 1) if direction == "dgrad" else 1
    flops = (2 * rows * columns * depth // skipped + 2 * rows * columns) * (4 if a.kind == "complex" else 1)
    tensors = {flag: f"{TYPE_NAMES[types[name].name]}:{config.tensors[name].layout}" for flag, name in _TENSORS.items()}
    return {
        **{"conv_kind": direction, **dict(zip(_SIZES, sizes, strict=True)), "p": p, "q": q, "g": groups},
        **window,
        **tensors,
        **{"conv_mode": "cross", "eq_gemm_provider": "none", "Bytes": moved, "Flops": flops},
        "test case": f"{direction} {'x'.join(map(str, sizes))} {' '.join(tensors.values())}",
    }


def _outputs(axis: str, size: int, taps: int, window: Mapping[str, int]) -> int:
    """0 for a problem that makes no sense."""
    pad, stride, dilation = (window[f"{name}_{axis}"] for name in WINDOW)
    return max((size + 2 * pad - (taps - 1) * dilation - 1) // stride + 1, 0) if stride > 0 else 0
