"""Races Kernel Tuner over the variants of sweeps.yaml: whole commands, verification on, every compile cache cold.

    python benchmarks/sweeps.py [--keep FOLDER] [KEY=VALUE ...]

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

from pipeline.config.request import Request, load_request
from pipeline.results.reader import open_results

HERE = Path(__file__).resolve().parent
EXPERIMENT = HERE / "sweeps.yaml"
CACHES = ("KERNELBED_CACHE", "CUDA_CACHE_PATH")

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
        our_seconds, ours = run_kernelbed(request, options.overrides, folder)
        report("kernelbed", our_seconds, ours)
        if options.alone:
            return 0
        their_seconds, theirs = run_kernel_tuner(request, folder)
    report("Kernel Tuner", their_seconds, theirs)
    if ours.keys() != theirs.keys():
        print(f"No ratio: {len(ours.keys() ^ theirs.keys())} variants passed on one side only.")
        return 1
    print(f"kernelbed is {their_seconds / our_seconds:.1f}x as fast")
    return 0


def run_kernelbed(request: Request, overrides: list[str], folder: Path) -> tuple[float, Times]:
    path = folder / "kernelbed.h5"
    seconds = run_cold("-m", "pipeline", "-m", EXPERIMENT, "device=cuda", f"output.path={path}", *overrides)
    keys = [f"kernel.params.{name}" for name in request.base.kernel.params]
    with open_results(path) as results:
        rows = [case.row for case in results if case.status == "passed"]
    print(f"{rows[0]['device']}, {len(os.sched_getaffinity(0))} cores, {request.base.timing.samples} samples a variant")
    return seconds, {tuple(int(row[key]) for key in keys): float(row["time_ms"]) for row in rows}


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
    return seconds, {tuple(row[name] for name in config.kernel.params): row["time"] for row in rows}


def run_cold(*arguments: object) -> float:
    with tempfile.TemporaryDirectory() as caches:
        environment = os.environ | {name: f"{caches}/{name}" for name in CACHES}
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], env=environment, stdout=sys.stderr, check=True)
        return time.perf_counter() - start


def report(name: str, seconds: float, times: Times) -> None:
    best = min(times, key=times.__getitem__)
    print(f"{name}: {len(times)} verified variants in {seconds:.1f} s; the best is {best}, at {times[best]:.3f} ms")


if __name__ == "__main__":
    sys.exit(main())
