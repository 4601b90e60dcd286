"""Races Kernel Tuner over the variants of sweeps.yaml: whole commands, verification on, every compile cache cold.

    python benchmarks/sweeps.py [--keep FOLDER] [KEY=VALUE ...]

kernelbed runs twice with its default checks: as on a new machine, where it builds its sanitizer, and with that built.
It needs a GPU and `pip install kernel_tuner`. Overrides change the problem or the space for both sides.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

from pipeline.config.request import Request, load_request
from pipeline.results.reader import open_results

HERE = Path(__file__).resolve().parent
EXPERIMENT = HERE / "sweeps.yaml"
CACHES = ("KERNELBED_CACHE", "CUDA_CACHE_PATH")
RUNS = {"on_a_new_machine": False, "with_the_sanitizer_built": True}
BUILD = ("-c", "from pipeline.device.host.interpreter import library; library()")

Times = dict[tuple[int, ...], float]  # milliseconds, by variant


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--alone", action="store_true", help="run only kernelbed")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave both sides' results")
    options = parser.parse_args()
    request = load_request(EXPERIMENT, options.overrides, multirun=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        ours = {name: run_kernelbed(request, options.overrides, folder, name) for name in RUNS}
        if options.alone:
            return 0
        their_seconds, theirs = run_kernel_tuner(request, folder)
    for name, (seconds, times) in ours.items():
        if times.keys() != theirs.keys():
            print(f"No ratio: {len(times.keys() ^ theirs.keys())} variants passed on one side only.")
            return 1
        agreement = median(times[variant] / theirs[variant] for variant in times)
        print(
            f"{name}: {their_seconds / seconds:.1f}x Kernel Tuner's speed; kernel times are {agreement:.3f} of its own"
        )
    return 0


def run_kernelbed(request: Request, overrides: list[str], folder: Path, name: str) -> tuple[float, Times]:
    path = folder / f"{name}.h5"
    command = ("-m", "pipeline", "-m", EXPERIMENT, "device=cuda", f"output.path={path}", *overrides)
    seconds = run_cold(*command, before=BUILD if RUNS[name] else ())
    keys = [f"kernel.params.{param}" for param in request.base.kernel.params]
    with open_results(path) as results:
        rows = [case.row for case in results if case.status == "passed"]
    times = {tuple(int(row[key]) for key in keys): float(row["time_ms"]) for row in rows}
    report(f"kernelbed, {name} ({rows[0]['device']}, {len(os.sched_getaffinity(0))} cores)", seconds, times)
    return seconds, times


def run_kernel_tuner(request: Request, folder: Path) -> tuple[float, Times]:
    config = request.base
    swept = {axis.key: list(axis.values) for axis in request.axes}
    job = {
        "source": (config.folder / str(config.kernel.source)).read_text(),
        "entry": config.kernel.entry,
        "problem": config.problem,
        "params": {name: swept.get(f"kernel.params.{name}", [value]) for name, value in config.kernel.params.items()},
        "constraints": config.sweep.constraints,
        "samples": config.timing.samples,
    }
    job_file, output = folder / "kernel_tuner_job.json", folder / "kernel_tuner.json"
    job_file.write_text(json.dumps(job))
    seconds = run_cold(HERE / "sweeps_kernel_tuner.py", job_file, output)
    rows = [row for row in json.loads(output.read_text()) if isinstance(row.get("time"), float)]
    parts = {part: sum(row[f"{part}_time"] for row in rows) / 1e3 for part in ("compile", "verification", "benchmark")}
    print("Kernel Tuner's own account:", ", ".join(f"{part} {spent:.1f} s" for part, spent in parts.items()))
    times = {tuple(row[name] for name in config.kernel.params): row["time"] for row in rows}
    report("Kernel Tuner", seconds, times)
    return seconds, times


def run_cold(*arguments: object, before: tuple[str, ...] = ()) -> float:
    with tempfile.TemporaryDirectory() as caches:
        environment = os.environ | {name: f"{caches}/{name}" for name in CACHES}
        if before:
            subprocess.run([sys.executable, *before], env=environment, check=True)
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], env=environment, stdout=sys.stderr, check=True)
        return time.perf_counter() - start


def report(name: str, seconds: float, times: Times) -> None:
    best = min(times, key=times.__getitem__)
    print(f"{name}: {len(times)} verified variants in {seconds:.1f} s; the best is {best}, at {times[best]:.3f} ms")


if __name__ == "__main__":
    sys.exit(main())
