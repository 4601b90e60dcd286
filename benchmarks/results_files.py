"""How long `kernelbed merge` and `kernelbed compare` take on large results files. Whole commands.

python benchmarks/results_files.py [--merge 10000] [--compare 100000] [--folder KEEP]

The files repeat one real GEMM case under other ids and sizes, each with samples and a small stored output of its own.
Writing them takes far longer than the commands do; a folder keeps them for the next time.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from pipeline import run
from pipeline.results.blobs import write_blob
from pipeline.results.writer import Recorder

SHARDS = 4
SAMPLES = 30


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--merge", type=int, default=10_000, metavar="CASES")
    parser.add_argument("--compare", type=int, default=100_000, metavar="CASES")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        print("command    cases   wall s   CPU s   peak MiB")
        if cases := options.merge:
            shards = [results_file(folder, range(first, cases, SHARDS)) for first in range(SHARDS)]
            measure(cases, "merge", *shards, "-o", Path(scratch, "merged.h5"))
        if cases := options.compare:
            measure(cases, "compare", *[results_file(folder, range(cases))] * 2)


def results_file(folder: Path, numbers: range) -> Path:
    path = folder / f"{numbers.start}-{numbers.stop}-{numbers.step}.h5"
    if path.exists():
        return path
    with tempfile.TemporaryDirectory() as scratch:
        words = ["kernel=gemm_simt", *(f"problem.{size}=32" for size in "mnk"), "output.tensors=none"]
        with run(None, [*words, f"output.path={scratch}/real.h5"]) as results:
            real = next(iter(results)).record
    with Recorder(path) as recorder:
        for number in numbers:
            chance = random.Random(number)
            case, slot, checksum = (chance.randbytes(8).hex() for _ in range(3))
            samples = [chance.gauss(1, 0.01) for _ in range(SAMPLES)]
            values = [np.full(32, number, np.float32)]
            outcome = replace(
                real.outcome,
                metrics=real.outcome.metrics | {"time_ms": median(samples)},
                samples={"samples_ms": samples},
                checksums=real.outcome.checksums | {"D": checksum},
                tensors={"D": write_blob(recorder.blob_folder, checksum, "f32", "float32", [32], values.copy)},
            )
            columns = real.columns | {"problem.m": number}
            recorder.add(replace(real, case=case, slot=slot, columns=columns, outcome=outcome))
    return path


def measure(cases: int, *words: str | Path) -> None:
    with tempfile.TemporaryFile() as printed:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "pipeline", *words], stdout=printed)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        printed.seek(0)
        if status or f"{cases:,} cases: {cases:,} ".encode() not in printed.read():
            sys.exit(f"kernelbed {words[0]} failed")
    print(f"{words[0]:7} {cases:8} {wall:8.1f} {usage.ru_utime + usage.ru_stime:7.1f} {usage.ru_maxrss / 1024:10.0f}")


if __name__ == "__main__":
    main()
