"""Holds our sanitizer to compute-sanitizer's memcheck and racecheck, on every case of some experiments. Needs a GPU.

By default these are all the experiments in the folders under tests/mutations. It fails if NVIDIA's tools find a fault
where ours finds nothing. A form whose name starts with `right` is exempt: the tools fault some idioms that are none.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.config.request import load_request
from pipeline.device.discovery import find_devices, open_device
from pipeline.device.protocol import Device, Geometry
from pipeline.measure.timing import UNWATCHED
from pipeline.operations.plan import plan_case
from pipeline.stages.allocate import allocate
from pipeline.stages.cache import WorkerCache
from pipeline.stages.case import Case
from pipeline.stages.initialize import initialize, reset
from pipeline.stages.sanitize import sanitize_on_host
from pipeline.sweep.space import dimensions_of, points_of
from pipeline.verify.compute_sanitizer import TOOLS, find_compute_sanitizer, read_log, run_job, save_job
from pipeline.verify.sanitizer import Findings

SUITE = Path(__file__).resolve().parents[1] / "tests" / "mutations"
MARKER = Path(__file__).with_suffix(".cu")
GOES_ON = {"memcheck": ("--destroy-on-device-error", "kernel"), "racecheck": ()}
BATCH_LIMIT_S = 60

Choice = tuple[Path, Mapping[str, object]]  # an experiment, and a point of its sweep


def cases_of(files: Sequence[Path]) -> Iterator[Choice]:
    for file in files:
        for point in points_of(dimensions_of(load_request(file, multirun=True))):
            yield file, point.values


@cache
def gpu() -> Device:
    return open_device(find_devices("cuda").devices[0])


def ours(choice: Choice, folder: Path) -> Findings:
    """Also leaves the case in the folder, so that the tools see the same data."""
    file, values = choice
    plan = plan_case(load_request(file, multirun=True).resolve(values).config, gpu().facts)
    binaries = {build: compile_kernel(build, gpu().facts) for build in plan.builds}
    case = Case(plan, binaries, WorkerCache(gpu(), UNWATCHED), None)
    allocate(case)
    initialize(case, plan.passes[-1])
    reset(case)
    folder.mkdir()
    save_job(folder, gpu(), plan.subject, binaries, case.tensors)
    return sanitize_on_host(case)


def marker(number: int) -> Build:
    return Build(MARKER, f"end_of_case<{number}>")


def compile_marker(number: int) -> None:
    compile_kernel(marker(number), gpu().facts)


def run_batch(folders: Sequence[Path]) -> None:
    """Runs under one of the tools."""
    word = np.uint64(gpu().allocate(4)).tobytes()
    for number, folder in enumerate(folders):
        run_job(folder, gpu())
        gpu().load(compile_kernel(marker(number), gpu().facts)).bind(Geometry((1, 1, 1), (64, 1, 1)), [word])()
        gpu().synchronize()


def theirs(program: str, tool: str, folders: Sequence[Path]) -> list[Findings]:
    """One process takes many cases. If a case ends it, another takes the rest."""
    found: list[Findings] = []
    while rest := folders[len(found) :]:
        log = rest[0] / f"{tool}.log"
        options = (*TOOLS[tool], *GOES_ON[tool], "--print-limit", "0", "--show-backtrace", "no", "--log-file", str(log))
        command = ["timeout", str(BATCH_LIMIT_S), program, "--tool", tool, *options, sys.executable, __file__]
        result = subprocess.run(
            [*command, "--batch", *map(str, rest)], capture_output=True, text=True, errors="replace"
        )
        *ended, last = split_log(log.read_text(errors="replace") if log.exists() else "")
        found += [read_log(part, tool) for part in ended]
        if len(ended) < len(rest):
            found.append(ending := read_log(last, tool))
            ending.obstacle = f"{tool} stopped: {(last[-600:] + result.stdout + result.stderr[-400:]).strip()}"
            if not ended and not ending.fault:  # the tool itself does not work
                raise RuntimeError(ending.obstacle)
    return found


def split_log(log: str) -> list[str]:
    """What came before each marker, and what came after the last."""
    parts = [""]
    for record in re.split(r"^(?==+ \S)", log, flags=re.M):
        if not (marked := re.search(r"end_of_case<(?:\(int\))?(\d+)>", record)):
            parts[-1] += record
        elif int(marked[1]) == len(parts) - 1:
            parts.append("")
    return parts


def judge(is_right: bool, our: Findings, their: Sequence[Findings]) -> str:
    we_found = bool(our.fault or our.warnings)
    if any(each.fault or each.warnings for each in their):
        return "both" if we_found else "an idiom" if is_right else "MISSED"
    if any(each.obstacle for each in (our, *their)):
        return "UNCHECKED"
    return "only ours" if we_found else "neither"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="experiments, with their sweeps")
    parser.add_argument("--jobs", type=int, default=max(len(os.sched_getaffinity(0)) // 2, 1))
    parser.add_argument("--batch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.batch:
        run_batch(options.files)
        return 0

    program = find_compute_sanitizer(find_devices("cuda").devices[0])
    choices = list(cases_of(options.files or sorted(SUITE.glob("*/**/*.yaml"))))
    with tempfile.TemporaryDirectory(prefix="kernelbed-") as name:
        folders = [Path(name, str(number)) for number in range(len(choices))]
        size = -(-len(folders) // options.jobs)
        with ProcessPoolExecutor(options.jobs, get_context("spawn")) as processes:
            our_findings = list(processes.map(ours, choices, folders))
            list(processes.map(compile_marker, range(size)))
        batches = [folders[at : at + size] for at in range(0, len(folders), size)]
        with ThreadPoolExecutor(len(TOOLS) * options.jobs) as threads:
            runs = [threads.map(partial(theirs, program, tool), batches) for tool in TOOLS]
            by_tool = [[findings for batch in run for findings in batch] for run in runs]

    counts: Counter[str] = Counter()
    for (file, values), our, *their in zip(choices, our_findings, *by_tool, strict=True):
        form = " ".join(map(str, values.values()))
        counts[verdict := judge(form.startswith("right"), our, their)] += 1
        tools = [tool for tool, each in zip(TOOLS, their, strict=True) if each.fault or each.warnings]
        print(f"{verdict:10} {file.stem} {form} {' '.join(tools)}")
        for each in (our, *their) if verdict not in ("both", "only ours", "neither") else ():
            print(*filter(None, [each.fault, *each.warnings, each.obstacle]), sep="\n")
    print(f"{len(choices)} cases:", ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return int(bool(counts["MISSED"] or counts["UNCHECKED"]))


if __name__ == "__main__":
    sys.exit(main())
