"""kernelbed fuzz"""

import argparse
import shlex
from pathlib import Path

from rich.console import Console

from pipeline.cli.layout import print_text
from pipeline.cli.progress import report_run
from pipeline.cli.run import file_and_overrides
from pipeline.config.request import load_request
from pipeline.errors import ConfigError
from pipeline.results.reader import open_results
from pipeline.sweep.fuzz import Fuzzer
from pipeline.sweep.observer import Entry, Observer
from pipeline.sweep.planner import plan_point
from pipeline.sweep.run import local_run
from pipeline.sweep.space import MAX_POINTS, Point

_UNTIMED = "timing.enabled=false"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="kernelbed fuzz",
        description="Try 1, primes and sizes either side of each block and tile. Shrink a failure to the smallest.",
    )
    parser.add_argument(
        "words", nargs="*", metavar="FILE.yaml KEY=VALUE", help="as for a run; seed=N picks other sizes"
    )
    parser.add_argument("--cases", type=int, default=100, metavar="N", help="how many to try at most (100)")
    options = parser.parse_intermixed_args(argv)
    if not 1 <= options.cases <= MAX_POINTS:
        raise ConfigError(f"--cases: {options.cases} is out of range. Use 1 to {MAX_POINTS:,}.")
    file, overrides = file_and_overrides(options.words)
    request = load_request(file, [_UNTIMED, *overrides])
    fuzzer = Fuzzer(request)
    smallest: list[Entry | None] = []

    def fuzz(observer: Observer) -> Path:
        with local_run(request.base, observer, None) as run:

            def run_points(points: list[Point]) -> list[Entry]:
                return run.entries([case for point in points if (case := plan_point(request, point, []))])

            smallest.append(fuzzer.run(run_points, options.cases))
        return run.path

    status, path = report_run(fuzz)
    for failure in filter(None, smallest):
        sizes = [f"{key}={size}" for key, size in failure.point.values.items()]
        kept = [
            word
            for word in options.words
            if not word.startswith(("output.", *(f"{key}=" for key in failure.point.values)))
        ]
        with open_results(path) as results:
            message = results.case(failure.case).message
        print_text(Console(), f"\nThe smallest failure is {failure.status}, at {failure.point}:\n{message}\n", "red")
        print(shlex.join(["kernelbed", *kept, *sizes]))
    return status
