"""How far counters, energy and the kernel clock can be trusted, and what counters cost. Needs a GPU."""

import csv
import math
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from pipeline import open_results
from pipeline.device.discovery import find_devices
from pipeline.measure import gpu_counters
from pipeline.results.comparison import Verdict, compare

HERE = Path(__file__).parent
TEXTBOOK = (
    *("transpose", "transpose_padded", "transpose_f64", "transpose_f16", "transpose_direct", "array_of_structs"),
    *("gather", "interleaved_sum", "histogram", "runs_of_four", "product_by_rows", "wmma_unpadded", "divergent"),
)
ON_BOTH = ("bank_conflicts", "global_load_efficiency", "global_store_efficiency", "warp_efficiency", "instructions")
LEAST_DELAY = 1000  # cycles; a shorter one hides behind the loading of the arguments
COMMAND = (sys.executable, "-m", "pipeline")
_numbers = count()


def run(folder: Path, *words: object) -> Path:
    path = folder / f"{next(_numbers)}.h5"
    subprocess.run([*COMMAND, *map(str, words), f"output.path={path}"], check=True, stdout=subprocess.DEVNULL)
    return path


def rows(path: Path) -> list[dict[str, Any]]:
    with open_results(path) as results:
        return [case.row for case in results]


def devices(folder: Path) -> None:
    """The host's counts beside the GPU's."""
    words = ("-m", HERE / "textbook.yaml", f"kernel.entry={','.join(TEXTBOOK)}", "problem.blocks=2048")
    host, gpu = (rows(run(folder, *words, f"device={kind}")) for kind in ("host", "cuda"))
    print(f"{'host / GPU':18}", *(f"{name:>25}" for name in ON_BOTH))
    for name, *pair in zip(TEXTBOOK, host, gpu, strict=True):
        cells = (" / ".join(f"{row[f'counters.{column}']:.5g}" for row in pair) for column in ON_BOTH)
        print(f"{name:18}", *(f"{cell:>25}" for cell in cells))


def ncu(folder: Path, by_hand: int) -> None:
    """One sweep of 51 variants, against ncu on some of them. Compiling is in our time, and not in ncu's."""
    sweep = [HERE / "sweeps.yaml", *(f"problem.{axis}=1024" for axis in "mnk"), "device=cuda", "verify.thorough=none"]
    variants = ["kernel.params.BM=64", "kernel.params.BN=32,64", "kernel.params.BK=8,16,32", "timing=cold"]
    start = perf_counter()
    ours = rows(run(folder, "-m", *sweep, *variants, "profile=counters", "sweep.leaders=0"))
    our_seconds, their_seconds = perf_counter() - start, []
    print(f"{len(ours)} variants, {sum('counters.instructions' in row for row in ours)} profiled: {our_seconds:.1f} s")
    for row in ours[:: math.ceil(len(ours) / by_hand)]:
        settings = [f"{name}={value}" for name, value in row.items() if name.startswith("kernel.params.")]
        command = ["ncu", "--csv", "--print-units=base", "--clock-control=none", "-k", "regex:sgemm"]
        command += [f"--metrics={','.join(gpu_counters.METRICS)}", *COMMAND, *map(str, sweep), *settings]
        start = perf_counter()
        text = subprocess.check_output(
            [*command, "timing=once", f"output.path={folder}/{next(_numbers)}.h5"], text=True
        )
        their_seconds.append(perf_counter() - start)
        table = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
        raw = {each["Metric Name"]: float(each["Metric Value"].replace(",", "")) for each in table}
        print(f"\n{' '.join(settings)}: {their_seconds[-1]:.1f} s\n{'':28}{'ours':>14}{'ncu':>14}")
        for name, theirs in gpu_counters.from_metrics(raw).values.items():
            print(f"{name:28}{row.get(f'counters.{name}', 0):14.6g}{theirs:14.6g}")
    total = len(ours) * np.mean(their_seconds)
    print(f"\nAt that rate ncu takes {total:.0f} s for all. Ours over ncu's: {our_seconds / total:.3f}")


def energy(folder: Path) -> None:
    """Five commands, for a GEMM that reaches the power limit. The GPU's lock makes them take turns."""
    words = [*(f"problem.{axis}=4096" for axis in "mnk"), "timing.baseline=false", "verify.thorough=none"]
    with ThreadPoolExecutor(5) as threads:
        paths = list(threads.map(lambda _: run(folder, *words, "device=cuda", "profile=energy"), range(5)))
    found = [rows(path)[0] for path in paths]
    joules = [row["energy_j"] for row in found]
    print("joules:", *(f"{each:.5f}" for each in joules), "watts:", *(f"{row['power_w']:.0f}" for row in found))
    print(f"largest over smallest: {max(joules) / min(joules) - 1:.2%}")


def verdicts(folder: Path) -> None:
    """100 problems, run twice as they are and once with a delay of 3% of their own duration."""
    problems = [
        (round(n), rounds)
        for rounds, least, most in ((0, 950_000, 16_000_000), (256, 300_000, 16_000_000))
        for n in np.geomspace(least, most, 50)
    ]

    def sweep(cycles: list[int]) -> Path:
        lines = (f"{n},{rounds},{LEAST_DELAY + delay}\n" for (n, rounds), delay in zip(problems, cycles, strict=True))
        (folder / "list.csv").write_text("n,rounds,kernel.params.cycles\n" + "".join(lines))
        return run(folder, "-m", HERE / "delayed.yaml", "device=cuda", f"sweep.problems={folder / 'list.csv'}")

    first, again = sweep([0] * len(problems)), sweep([0] * len(problems))
    times = np.array([row["kernel_time_ms"] for row in rows(first)])
    slowed = sweep([round(0.03 * ms * find_devices("cuda").devices[0].clock_hz / 1e3) for ms in times])
    print(f"kernels of {1e3 * times.min():.1f} to {1e3 * times.max():.0f} us; {(times < 0.013).sum()} under 13 us")
    for label, other, verdict in (("identical", again, Verdict.SAME), ("3% slower", slowed, Verdict.SLOWER)):
        with open_results(first) as old, open_results(other) as new:
            changes = compare(old, new)
        right = np.array([change.verdict == verdict for change in changes])
        low, middle, high = np.percentile([change.time_change or 0 for change in changes], (0, 50, 100))
        print(f"{label}: {right.sum()} of {len(right)} called {verdict}, {right[times < 0.013].sum()} under 13 us")
        print(f"  changes from {low:+.1%} to {high:+.1%}, with a median of {middle:+.1%}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="devices|ncu|energy|verdicts")
    parser.add_argument("--by-hand", type=int, default=51, help="how many of the variants ncu is run on")
    parser.add_argument("--folder", type=Path, help="keep the results files here")
    options = parser.parse_args()
    parts = {
        "devices": devices,
        "ncu": lambda folder: ncu(folder, options.by_hand),
        "energy": energy,
        "verdicts": verdicts,
    }
    print(find_devices("cuda").devices[0].name)
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.parts or parts:
            print(f"\n{name}")
            parts[name](options.folder or Path(temporary))


if __name__ == "__main__":
    main()
