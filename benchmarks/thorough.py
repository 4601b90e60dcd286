"""What the thorough checks add to a run of each shipped experiment, and of a 4096-cubed GEMM on a GPU.

Each is the first case of a fresh process, as in a run. The first round may compile, and a later one finds the cache.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from pipeline.compiler.compile import compile_kernel
from pipeline.config.request import load_request
from pipeline.device.discovery import find_devices, open_device
from pipeline.errors import KernelbedError
from pipeline.operations.plan import plan_case
from pipeline.resources import CONF
from pipeline.stages import bench, thorough

CUBE = [f"problem.{size}=4096" for size in "mnk"]
CASES = {file.stem: [f"experiment={file.stem}"] for file in sorted(CONF.glob("experiment/*.yaml"))}
CASES |= {f"gemm_4096_{kind}": ["kernel=gemm", f"tensors={kind}", *CUBE] for kind in ("bf16", "f32")}
ONLY_ON_A_GPU = ("gemm_4096", "cutlass_gemm", "swiglu_triton")


def timed(function: Callable[..., None], seconds: list[float], *arguments: object) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    function(*arguments)
    seconds[:] = time.perf_counter() - wall, time.process_time() - cpu


def measure(kind: str, name: str) -> str:
    device = open_device(find_devices(kind).devices[0])
    whole, sanitizer = [0.0, 0.0], [0.0, 0.0]
    try:
        plan = plan_case(load_request(None, [*CASES[name], "timing=none"]).base, device.facts)
        binaries = {build: compile_kernel(build, device.facts) for build in plan.builds}
    except KernelbedError as error:
        return f"{name:22}{str(error).splitlines()[0]}"
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(bench, "check_thoroughly", partial(timed, thorough.check_thoroughly, whole)),
        patch.object(thorough, "check_with_sanitizer", partial(timed, thorough.check_with_sanitizer, sanitizer)),
    ):
        outcome = bench.Bench(device).run(plan, binaries, Path(folder))
    share = float(outcome.metrics.get("sanitized", 0))
    remarks = " ".join([outcome.message, *outcome.warnings])
    return f"{name:22}{whole[0]:8.2f}{whole[1]:8.2f}{sanitizer[0]:11.2f}{share:11.1%}  {outcome.status} {remarks}"


def run_round(kind: str, names: Sequence[str], jobs: int) -> None:
    print(f"{'':22}{'added s':>8}{'of CPU':>8}{'sanitizer':>11}{'of blocks':>11}")
    with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1) as processes:
        for line in processes.map(partial(measure, kind), names):
            print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all that the device can run")
    parser.add_argument("--device", choices=("cuda", "host"), default="cuda")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=1, help="cases at a time; more than one can only slow each")
    options = parser.parse_args()
    names = options.cases or [name for name in CASES if options.device == "cuda" or not name.startswith(ONLY_ON_A_GPU)]
    for _ in range(options.rounds):
        run_round(options.device, names, options.jobs)


if __name__ == "__main__":
    main()
