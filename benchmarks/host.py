"""The host device beside another checkout of kernelbed. Whole commands, with the two sides taking turns.

python benchmarks/host.py OTHER_CHECKOUT SGEMM.yaml [--rounds 3]

SGEMM.yaml is a GEMM with the params BM, BN, BK and T. The sweep starts with no kernel in the cache, and with only what
a first run leaves for every later one: the host's runtime and the bed's own kernels. The last line starts with nothing.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

HERE = Path(__file__).resolve().parents[1]
TRIVIAL = str(HERE / "benchmarks" / "sweeps_overhead.yaml")
VARIANTS = ["kernel.params.BM=16,32,48,64,96", "kernel.params.BN=16,32,48,64,96", "kernel.params.BK=4,16"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("sgemm", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sgemm, checkouts = str(options.sgemm.resolve()), (options.other.resolve(), HERE)
    with tempfile.TemporaryDirectory() as folder:
        caches = {checkout: Path(folder, str(side)) for side, checkout in enumerate(checkouts)}
        first = {checkout: [measure(checkout, cache, [])] for checkout, cache in caches.items()}
        for checkout, cache in caches.items():
            measure(checkout, cache, [sgemm])
            measure(checkout, cache, [TRIVIAL])
        print(f"{'':32}{'wall s: other':>14}{'this':>8}{'ratio':>7}{'CPU s: other':>16}{'this':>8}{'ratio':>7}")
        for name, words in {
            "default job": [],
            "example SGEMM": [sgemm],
            "example SGEMM, 512 cubed": [sgemm, "problem.m=512", "problem.n=512", "problem.k=512"],
            "50 variants, none compiled": ["-m", sgemm, *VARIANTS],
            "5,000 cases of a trivial kernel": ["-m", TRIVIAL, "problem.a=range(5000)"],
        }.items():
            times: dict[Path, list[tuple[float, float]]] = {checkout: [] for checkout in checkouts}
            for _ in range(options.rounds):
                for checkout, cache in caches.items():
                    with tempfile.TemporaryDirectory() as copy:
                        shutil.copytree(cache, copy, dirs_exist_ok=True)
                        times[checkout].append(measure(checkout, Path(copy), words))
            report(name, *times.values())
        report("default job, empty cache", *first.values())


def measure(checkout: Path, cache: Path, words: list[str]) -> tuple[float, float]:
    """Wall seconds, and CPU seconds of the command and its children."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "KERNELBED_CACHE": str(cache)}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pipeline", *words, "device=host"]
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"kernelbed {' '.join(words)} failed in {checkout}")
        return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def report(name: str, other: list[tuple[float, float]], this: list[tuple[float, float]]) -> None:
    (wall, cpu), (our_wall, our_cpu) = (map(statistics.median, zip(*side, strict=True)) for side in (other, this))
    print(f"{name:32}{wall:14.2f}{our_wall:8.2f}{our_wall / wall:7.2f}{cpu:16.2f}{our_cpu:8.2f}{our_cpu / cpu:7.2f}")


if __name__ == "__main__":
    main()
