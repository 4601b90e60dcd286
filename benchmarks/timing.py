"""How far the timer can be trusted, and what checking and a whole command cost. Needs a GPU."""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from pipeline import open_results
from pipeline.compiler.compile import compile_kernel
from pipeline.config.request import load_request
from pipeline.device.discovery import find_devices, open_device
from pipeline.operations.plan import plan_case
from pipeline.resources import KERNELS
from pipeline.stages.bench import Bench

SPIN_MICROSECONDS = (5, 20, 100, 1000, 5000)
SPIN = f"""
problem: {{us: 5}}
kernel: {{source: "{KERNELS / "measure" / "spin.cu"}", entry: spin, grid: 1, block: 1, args: [1000 * us]}}
"""


def cube(size: int) -> list[str]:
    return [f"problem.{axis}={size}" for axis in "mnk"]


def run(folder: Path, name: str, *words: str) -> tuple[dict, float]:
    """The summary's columns, and the seconds that the whole command took."""
    path, start = folder / f"{name}.h5", perf_counter()
    subprocess.run(
        [sys.executable, "-m", "pipeline", *words, "device=cuda", f"output.path={path}"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    seconds = perf_counter() - start
    return dict(open_results(path).columns), seconds


def accuracy(folder: Path) -> None:
    (folder / "spin.yaml").write_text(SPIN)
    columns, _ = run(
        folder, "spin", "-m", str(folder / "spin.yaml"), f"problem.us={','.join(map(str, SPIN_MICROSECONDS))}"
    )
    print(f"{columns['device'][0]}\n\nspins (us)  reported  fixed cost  error")
    for asked, time, overhead in zip(
        columns["problem.us"], 1e3 * columns["time_ms"], 1e3 * columns["time_overhead_ms"], strict=True
    ):
        print(f"{asked:10}{time:10.2f}{overhead:12.2f}{time - overhead - asked:+7.2f}")


def repeatability(folder: Path) -> None:
    run(folder, "compile", *cube(4096), "init=normal")
    runs = [run(folder, f"run{index}", *cube(4096), "init=normal") for index in range(5)]
    ratios = [columns["cublas_ratio"][0] for columns, _ in runs]
    print("\n4096 cubed, five commands, against cuBLAS:", *(f"{ratio:.4f}" for ratio in ratios))
    print(f"largest over smallest: {max(ratios) / min(ratios) - 1:.2%}")
    print("seconds a command:", *(f"{seconds:.2f}" for _, seconds in runs))


def verification(folder: Path) -> None:
    facts = find_devices("cuda").devices[0]
    bench = Bench(open_device(facts))
    for seed in (1, 2):  # the first loads the kernels; a new seed leaves the second no reference to reuse
        plan = plan_case(load_request(None, [*cube(8192), "timing=none", f"seed={seed}"]).base, facts)
        binaries = {build: compile_kernel(build, facts) for build in plan.builds}
        start = perf_counter()
        outcome = bench.run(plan, binaries, folder)
    print(f"\n8192 cubed, both passes and both references: {outcome.status} in {perf_counter() - start:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in (accuracy, repeatability, verification):
            part(Path(temporary))
