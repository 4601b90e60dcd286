"""What a sweep costs a case, with a trivial kernel, timing off and no tensors stored. Whole commands, warm cache.

python benchmarks/sweeps_overhead.py [KEY=VALUE ...] [--cases 1000 10000]
"""

import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

from pipeline.results.reader import open_results

EXPERIMENT = Path(__file__).resolve().with_suffix(".yaml")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--cases", type=int, nargs="+", default=[1000, 10000])
    options = parser.parse_args()
    measure(1, options.overrides)  # fills the compile cache
    print(" cases   wall s   wall ms/case   CPU ms/case   peak MiB of any process   device")
    for cases in (1, *options.cases):
        wall, cpu, peak, device = measure(cases, options.overrides)
        print(f"{cases:6} {wall:8.2f} {wall / cases * 1e3:14.2f} {cpu / cases * 1e3:13.2f} {peak:25.0f}   {device}")


def measure(cases: int, overrides: list[str]) -> tuple[float, float, float, str]:
    """Wall seconds, CPU seconds of the parent and its worker, peak MiB, and the device."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.h5")
        words = ["-m", str(EXPERIMENT), f"problem.a=range({cases})", f"output.path={path}", *overrides]
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "pipeline", *words], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if status:
            sys.exit(f"kernelbed {' '.join(words)} failed")
        with open_results(path) as results:
            if (passed := results.table["status"].count("passed")) != cases:
                sys.exit(f"only {passed} of {cases} cases passed")
            return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, str(results.table["device"][0])


if __name__ == "__main__":
    main()
