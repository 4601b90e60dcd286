"""Runs seeded random convolutions in each direction, and compares each result with PyTorch's in float64 on the CPU.

The problems have odd sizes, single channels and every option. Each must pass kernelbed's own checks too.
"""

import random
import sys
import tempfile
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gemm_suites import Problem, write
from torch.nn import functional, grad

import pipeline

DIRECTIONS = {"fprop": "Y", "dgrad": "X", "wgrad": "W"}  # with their outputs
SETTINGS = ("kernel=conv2d", "timing=none", "verify.thorough=none", "output.tensors=all")
TYPES = {"bf16": "bf16", "f16": "f16", "tf32": "f32", "f32": "f32"}  # of the inputs, and of the output
ROUNDING = {"bf16": 2**-8, "f16": 2**-11, "f32": 2**-24}
SUMMING = 2**-18  # of the sum of the terms' sizes
ACTIVATIONS = {
    "none": lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


def random_problem(draw: random.Random, direction: str) -> Problem:
    def often(usual: Any, *others: Any) -> Any:
        return usual if draw.random() < 0.7 else draw.choice(others)

    groups = often(1, 2, 3, 8)
    c, k = (groups * draw.choice((1, 1, 2, 3, 5, 8, 17, *(24, 64, 72) * (groups == 1))) for _ in "ck")
    taps, pad, stride = ([draw.choice(sizes) for _ in "hw"] for sizes in ((1, 2, 3, 3, 5), (0, 1, 1, 4), (1, 1, 2, 3)))
    dilation = [often(1, 2, 3) for _ in "hw"]
    h, w = (max((t - 1) * d + 1 - 2 * p, 1) + draw.randrange(12) for t, d, p in zip(taps, dilation, pad, strict=True))
    problem = {"n": draw.randint(1, 3), "h": h, "w": w, "c": c, "k": k, "r": taps[0], "s": taps[1], "groups": groups}
    problem |= {"pad": pad, "stride": stride, "dilation": dilation}
    problem |= {"problem.alpha": often(1, 0.5), "problem.beta": often(0, 0, 0, 2)}
    problem["problem.with_bias"] = direction == "fprop" and often(False, True)
    problem["problem.activation"] = often("none", *ACTIVATIONS) if direction == "fprop" else "none"
    inputs = often("bf16", *TYPES)
    problem |= {"A_dtype": inputs, "B_dtype": inputs, "C_dtype": TYPES[inputs]}
    return problem | {f"{name}_layout": often("nhwc", "nhwc", "nchw") for name in "XWY"}


def by_torch(problem: Problem, direction: str, tensors: Mapping[str, np.ndarray]) -> torch.Tensor:
    x, w, y = (torch.from_numpy(tensors[name].astype(float)).permute(0, 3, 1, 2) for name in "XWY")
    window = problem["stride"], problem["pad"], problem["dilation"], problem["groups"]
    if direction == "fprop":
        sums = functional.conv2d(x, w, None, *window)
    elif direction == "dgrad":
        sums = grad.conv2d_input(x.shape, w, y, *window)
    else:
        sums = grad.conv2d_weight(x, w.shape, y, *window)
    addend, bias = (torch.tensor(tensors.get(name, 0), dtype=torch.float64) for name in ("C", "bias"))
    return problem["problem.alpha"] * sums.permute(0, 2, 3, 1) + problem["problem.beta"] * addend + bias


def agrees(problem: Problem, direction: str, tensors: Mapping[str, np.ndarray]) -> bool:
    expected = ACTIVATIONS[problem["problem.activation"]](by_torch(problem, direction, tensors)).numpy()
    sizes = by_torch(problem, direction, {name: np.abs(values) for name, values in tensors.items()}).numpy()
    allowed = 2 * ROUNDING[problem["C_dtype"]] * np.abs(expected) + SUMMING * (sizes + 1)
    return bool(np.all(np.abs(tensors[DIRECTIONS[direction]] - expected) <= allowed))


def verdicts(direction: str, count: int, seed: int, overrides: list[str]) -> Counter[str]:
    """How many cases agreed, by kernel, and how many went otherwise."""
    draw = random.Random(f"{direction} {seed}")
    problems = [{"name": f"case {number}"} | random_problem(draw, direction) for number in range(count)]
    found: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        listed = write(problems, Path(scratch, "problems.csv"))
        words = [f"problem.direction={direction}", f"sweep.problems='{listed}'", f"output.path='{scratch}/r.h5'"]
        with pipeline.run(overrides=[*SETTINGS, *words, *overrides], multirun=True) as results:
            for case in results:
                problem = problems[int(str(case.row["name"]).split()[1])]
                if case.status == "passed" and agrees(problem, direction, dict(case.tensors)):
                    found[f"agree by {case.row['kernel']} on {case.row['device']}"] += 1
                else:
                    found["differ" if case.status == "passed" else case.status] += 1
                    print(f"{direction} {problem}: {case.message or 'it differs from PyTorch'}")
    return found


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--count", type=int, default=300, help="of problems in each direction")
    parser.add_argument("--seed", type=int, default=0)
    options, all_agree = parser.parse_args(), True
    if options.count < 1:
        parser.error("--count needs a count from 1")
    for direction in DIRECTIONS:
        found = verdicts(direction, options.count, options.seed, options.overrides)
        print(f"{direction}: {', '.join(f'{count} {verdict}' for verdict, count in found.most_common())}", flush=True)
        all_agree &= all(verdict.startswith("agree") for verdict in found)
    return int(not all_agree)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pipeline.KernelbedError as error:
        sys.exit(str(error))
