"""Runs cuBLAS and every built-in GEMM on seeded random problems. All are right kernels, so none may fail."""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pipeline import Status, open_results
from pipeline.config.request import load_request
from pipeline.sweep.run import run_cases

KERNELS = ("cublas", "gemm", "gemm_simt", "gemm_sliced_k", "gemm_multistage", "gemm_hopper", "gemm_sparse", "gemv")
# Inputs, result, accumulator.
TYPES = (
    *(("bf16", "bf16", "f32"), ("bf16", "f32", "f32"), ("f16", "f16", "f32"), ("f16", "f32", "f32")),
    *(("f16", "f16", "f16"), ("e4m3", "bf16", "f32"), ("e4m3", "f32", "f32"), ("tf32", "f32", "f32")),
    *(("f32", "f32", "f32"), ("f64", "f64", "f64"), ("s8", "s32", "s32"), ("cf32", "cf32", "cf32")),
)
PRIMES = (2, 3, 7, 31, 61, 127, 251, 509, 1021, 4093, 16381, 65521)
DATA: tuple[dict[str, object], ...] = (
    {},
    {"init.kind": "uniform", "init.min": 0, "init.max": 1},
    {"init.kind": "normal"},
)


def size(rng: random.Random, largest: int) -> int:
    aligned = min(largest, 16 * round(2 ** rng.uniform(0, largest.bit_length() - 5)))
    prime = rng.choice([prime for prime in PRIMES if prime <= largest])
    return rng.choices([1, prime, aligned, largest], weights=[1, 3, 7, 1])[0]


def problems(count: int, seed: int, widest: int, deepest: int) -> Iterator[dict[str, object]]:
    rng = random.Random(seed)
    for index in range(count):
        inputs, result, accumulator = rng.choice(TYPES)
        alpha, beta = rng.choice([(1, 0), (1, 0), (2, -1), (2, 1) if inputs == "s8" else (0.7, 1.3)])
        layouts = [rng.choice(["row_major", "column_major"]) for _ in "ABC"]
        if inputs in ("e4m3", "s8") and rng.random() < 0.7:
            layouts[:2] = "row_major", "column_major"  # all that cuBLAS takes for these
        yield {
            "seed": index,
            **{"problem.m": size(rng, widest), "problem.n": size(rng, widest), "problem.k": size(rng, deepest)},
            **{"problem.alpha": alpha, "problem.beta": beta, "problem.batch": rng.choice([1, 1, 1, 3])},
            **{"problem.accumulator": accumulator, "tensors.A.dtype": inputs, "tensors.B.dtype": inputs},
            **{"tensors.C.dtype": result, **{f"tensors.{n}.layout": v for n, v in zip("ABC", layouts, strict=True)}},
            **rng.choice(DATA),
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the results file")
    parser.add_argument("--problems", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--widest", type=int, default=1024, help="the largest m and n")
    parser.add_argument("--deepest", type=int, default=65536, help="the largest k")
    parser.add_argument("--kernels", nargs="+", default=KERNELS)
    parser.add_argument("--resume", action="store_true")
    options = parser.parse_args()

    request = load_request(
        None,
        ["timing=none", "output.tensors=none", f"output.path='{options.output}'", f"output.resume={options.resume}"],
    )
    cases = (
        request.resolve(problem | {"kernel.builtin": kernel, "kernel.name": kernel})
        for problem in problems(options.problems, options.seed, options.widest, options.deepest)
        for kernel in options.kernels
    )
    columns = open_results(run_cases(list(cases), request.base)).columns
    for kernel in options.kernels:
        counts = Counter(
            status for name, status in zip(columns["kernel"], columns["status"], strict=True) if name == kernel
        )
        print(f"{kernel:16}", ", ".join(f"{count} {status}" for status, count in counts.most_common()))
    failures = [row for row, status in enumerate(columns["status"]) if Status(status).failed]
    for row in failures:
        print(columns["case"][row], columns["kernel"][row], columns["message"][row].splitlines()[0])
    print(f"{len(failures)} false alarms on {columns['device'][0]}")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
