"""Races the built-in GEMM against cuBLAS: over lists of shapes, and for every type at 4096 cubed.

    python benchmarks/gemm.py [--shapes TYPE FILE.csv]... [--plot FILE.svg] [--keep FOLDER] [KEY=VALUE ...]

Every case is verified, then timed in turn with cuBLASLt's fastest candidate, on normal data and with a cold L2.
A ratio above 1 means that kernelbed is faster. A sparse case races the dense product. --plot needs matplotlib.
"""

import sys
import tempfile
from argparse import ArgumentParser
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import pipeline

HERE = Path(__file__).resolve().parent
SETTINGS = ("device=cuda", "timing=cold", "timing.min_samples=20", "timing.budget_s=0.2", "output.tensors=none")
TYPES_SIZE = 4096
WORST_SHOWN = 3

Row = dict[str, Any]


@dataclass(frozen=True)
class Suite:
    title: str
    rows: list[Row]
    is_shape_list: bool = True

    @property
    def raced(self) -> list[Row]:
        return [row for row in self.rows if row["status"] == "passed" and (row.get("cublas_ratio") or 0) > 0]


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--shapes", nargs=2, action="append", metavar=("TYPE", "FILE.csv"))
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the results files")
    options = parser.parse_args()
    sweeps = [
        (f"{Path(file).stem}, {dtype}", Path(file), [f"tensors={dtype}"], True)
        for dtype, file in options.shapes or [("bf16", HERE / "gemm_shapes.csv")]
    ]
    cube = [f"problem.{side}={TYPES_SIZE}" for side in "mnk"]
    sweeps.append((f"every type, {TYPES_SIZE} cubed", HERE / "gemm_types.csv", cube, False))

    suites = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, (title, problems, settings, is_shape_list) in enumerate(sweeps):
            path = (options.keep or Path(scratch)) / f"{number}-{problems.stem}.h5"
            suites.append(Suite(title, measure(problems, path, [*settings, *options.overrides]), is_shape_list))
            report(suites[-1])
    if options.plot:
        plot(suites, options.plot)
    return int(any(len(suite.raced) < len(suite.rows) for suite in suites))


def measure(problems: Path, path: Path, overrides: list[str]) -> list[Row]:
    given = {word.partition("=")[0] for word in overrides}
    words = [word for word in SETTINGS if word.partition("=")[0] not in given]
    words += [f"sweep.problems='{problems.resolve()}'", f"output.path='{path}'", *overrides]
    with pipeline.run(overrides=words, multirun=True) as results:
        return [case.row for case in results]


def report(suite: Suite) -> None:
    raced = suite.raced
    print(f"\n{suite.title}, on {suite.rows[0]['device']}")
    print(f"{'':28}{'m':>7}{'n':>7}{'k':>7}{'ours us':>10}{'cuBLAS us':>10}{'ratio':>7}")
    for row in suite.rows:
        sizes = "".join(f"{int(row[f'problem.{side}']):7}" for side in "mnk")
        if row in raced:
            times = f"{1e3 * row['time_ms']:10.1f}{1e3 * row['cublas_time_ms']:10.1f}{row['cublas_ratio']:7.3f}"
        else:
            times = f"  no ratio: {row['status']} {row.get('message') or 'without cuBLAS'}"
        print(f"{row['name']:28}{sizes}{times}")
    if suite.is_shape_list and raced:
        worst = sorted(raced, key=lambda row: row["cublas_ratio"])[:WORST_SHOWN]
        mean = geometric_mean(row["cublas_ratio"] for row in raced)
        listed = ", ".join(f"{row['name']} {row['cublas_ratio']:.3f}" for row in worst)
        print(f"geometric mean {mean:.3f} over {len(raced)} of {len(suite.rows)} shapes; worst: {listed}", flush=True)


def plot(suites: list[Suite], path: Path) -> None:
    """One bar a case, from the slowest to the fastest, on a logarithmic scale."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FixedLocator, FormatStrFormatter, NullLocator

    figure = Figure(figsize=(10, 3.4 * len(suites)), layout="constrained")
    figure.suptitle(f"Speed relative to cuBLAS, on {suites[0].rows[0]['device']}")
    for axes, suite in zip(figure.subplots(len(suites), squeeze=False)[:, 0], suites, strict=True):
        if not (rows := sorted(suite.raced, key=lambda row: row["cublas_ratio"])):
            continue
        ratios = [row["cublas_ratio"] for row in rows]
        colours = ["#2b7bba" if ratio >= 1 else "#d1603d" for ratio in ratios]
        axes.bar(range(len(rows)), [ratio - 1 for ratio in ratios], bottom=1, color=colours)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_yscale("log")
        axes.set_ylim(min(*ratios, 1) * 0.98, max(*ratios, 1) * 1.02)
        ticks = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4) if max(ratios) > 1.6 else [each / 20 for each in range(1, 33)]
        axes.yaxis.set(major_locator=FixedLocator(ticks), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(FormatStrFormatter("%.2f"))
        if suite.is_shape_list:
            shapes = ["x".join(str(int(row[f"problem.{side}"])) for side in "mnk") for row in rows]
            axes.set_xticks(range(len(rows)), shapes, rotation=90, fontsize=7)
            axes.set_title(f"{suite.title}: geometric mean {geometric_mean(ratios):.3f}")
        else:
            axes.set_xticks(range(len(rows)), [f"{row['name']}\n{row['cublas_ratio']:.3f}" for row in rows])
            axes.set_title(suite.title)
        axes.margins(x=0.01)
    figure.savefig(path)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pipeline.KernelbedError as error:
        sys.exit(str(error))
