"""The time and the host memory that verifying a large case takes: whole commands, with every default check."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pipeline import open_results

WIDE = str(Path(__file__).with_suffix(".yaml"))
FUNCTIONS = """
def negate(x): return -x
def rmsnorm(x, weight, eps): return x * ((x * x).mean(1)[:, None] + eps) ** -0.5 * weight
"""
NORM = ["experiment=rmsnorm", "problem.rows=8192", "problem.cols=8192", "device=cuda"]
BY_FUNCTION = ["~verify.expect", "verify.function={folder}/functions.py:{name}"]
CASES = {
    "saxpy": ["experiment=saxpy", "problem.n=50000000", "device=host"],
    "rmsnorm": NORM,
    "rmsnorm_function": [*NORM, *BY_FUNCTION],
    "rmsnorm_cupy": [*NORM, *BY_FUNCTION, "verify.arrays=cupy"],
    "negate": [WIDE, "device=cuda"],
    "negate_bug": [WIDE, "device=cuda", "kernel.params.BUG=1"],
    "negate_torch": [WIDE, "device=cuda", *BY_FUNCTION, "verify.arrays=torch"],
}


def run(case: str, folder: Path) -> str:
    words = [word.format(folder=folder, name=case.partition("_")[0]) for word in CASES[case]]
    output = Path(tempfile.mkdtemp(dir=folder), "results.h5")
    command = [sys.executable, "-m", "pipeline", *words, "timing=none", f"output.path={output}"]
    start = time.perf_counter()
    usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    with open_results(output) as results:
        status, device = (results.columns[name][0] for name in ("status", "device"))
    return f"{case:18}{status:15}{seconds:9.1f}{cpu:9.1f}{usage.ru_maxrss / 1024:9.0f}  {device}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    cases = parser.parse_args().cases or list(CASES)
    print(f"{'':33}{'seconds':>9}{'of CPU':>9}{'MiB':>9}  (the largest process)")
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary)).joinpath("functions.py").write_text(FUNCTIONS)
        if "rmsnorm" in cases:
            run("rmsnorm", folder)  # fills the compile cache
        for case in cases:
            print(run(case, folder), flush=True)


if __name__ == "__main__":
    main()
