"""Kernel Tuner's side of sweeps.py: tunes the kernel and space of sweeps.yaml, and writes each variant's result."""

import json
import sys
from pathlib import Path

import numpy as np
from kernel_tuner import tune_kernel


def main(job_file: Path, output: Path) -> None:
    job = json.loads(job_file.read_text())
    m, n, k = (job["problem"][name] for name in "mnk")
    random = np.random.default_rng(0)
    a, b = random.standard_normal((m, k), np.float32), random.standard_normal((k, n), np.float32)
    results, _ = tune_kernel(
        job["entry"],
        job["source"],
        (n, m),
        [np.int32(m), np.int32(n), np.int32(k), a, b, np.zeros((m, n), np.float32)],
        job["params"] | {"block_size_x": [2**power for power in range(11)]},
        restrictions=[*job["constraints"], "block_size_x * TM * TN == BM * BN"],
        grid_div_x=["BN"],
        grid_div_y=["BM"],
        answer=[None, None, None, None, None, a @ b],
        atol=1e-2,
        iterations=job["samples"],
        lang="nvcuda",
        quiet=True,
    )
    output.write_text(json.dumps(results, default=lambda value: np.asarray(value).tolist()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
