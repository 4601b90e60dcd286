"""Races the built-in GEMMs against cuBLASLt and PyTorch, suite by suite, and sums the suites up in one table.

Every case is verified, then timed in turn with its peer at its best, on normal data and with a cold L2.
A ratio above 1 means that kernelbed is faster. A sparse case races the dense product. --plot needs matplotlib.
"""

import sys
import tempfile
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from gemm_suites import Suite, suites, write

import pipeline

SETTINGS = "device=cuda timing=cold timing.min_samples=20 timing.budget_s=0.2 verify.thorough=none output.tensors=none"

Row = dict[str, Any]


@dataclass(frozen=True)
class Race:
    suite: Suite
    rows: list[Row]

    def of_peer(self, row: Row, column: str) -> Any:
        return row.get(f"baselines.{self.suite.peer}.{column}")

    def ratio(self, row: Row) -> float:
        """0 unless both sides were right."""
        is_fair = row["status"] == self.of_peer(row, "status") == "passed"
        return (is_fair and self.of_peer(row, "ratio")) or 0

    @property
    def raced(self) -> list[Row]:
        """From the slowest to the fastest."""
        return sorted(filter(self.ratio, self.rows), key=self.ratio)

    @property
    def mean(self) -> float:
        return geometric_mean(map(self.ratio, self.raced))


def parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--only", action="append", choices=suites(), help="run this suite; may be repeated")
    parser.add_argument("--sample", type=int, metavar="N", help="run only N cases of each suite")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    parser.add_argument("--fresh", action="store_true", help="draw the models' layers from the seed too")
    parser.add_argument("--shapes", nargs=2, action="append", metavar=("TYPE", "FILE.csv"), help="a list of your own")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the results files")
    options = parser.parse_args()
    if options.sample is not None and options.sample < 1:
        parser.error("--sample needs a count from 1")
    return options


def chosen_suites(options: Namespace) -> list[tuple[str, Suite]]:
    known = suites(options.seed, options.fresh)
    chosen = [
        (Path(file).stem, Suite(f"{Path(file).stem}, {dtype}", Path(file), f"tensors={dtype}"))
        for dtype, file in options.shapes or ()
    ]
    chosen += [(name, known[name]) for name in options.only or (["types"] if chosen else known)]
    return [(name, suite.sampled(options.sample) if options.sample else suite) for name, suite in chosen]


def main() -> int:
    options, races = parse_arguments(), []
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, suite) in enumerate(chosen_suites(options)):
            listed = suite.problems
            problems = listed if isinstance(listed, Path) else write(listed, Path(scratch, f"{name}.csv"))
            path = (options.keep or Path(scratch)) / f"{number}-{name}.h5"
            races.append(Race(suite, measure(problems, path, suite.settings, options.overrides)))
            report(races[-1])
    summarize(races)
    if options.plot:
        plot(races, options.plot)
    return int(any(len(race.raced) < len(race.rows) for race in races))


def measure(problems: Path, path: Path, settings: str, overrides: list[str]) -> list[Row]:
    given = {word.partition("=")[0] for word in overrides}
    words = [word for word in f"{SETTINGS} {settings}".split() if word.partition("=")[0] not in given]
    words += [f"sweep.problems='{problems.resolve()}'", f"output.path='{path}'", *overrides]
    with pipeline.run(overrides=words, multirun=True) as results:
        return [case.row for case in results]


def shape_of(row: Row) -> str:
    return "x".join(str(int(row[f"problem.{side}"])) for side in "mnk")


def report(race: Race) -> None:
    print(f"\n{race.suite.title}, against {race.suite.peer}, on {race.rows[0]['device']}")
    print(f"{'':32}{'m x n x k':>20}{'A B C':>7}{'ours us':>10}{'peer us':>10}{'ratio':>7}")
    for row in race.rows:
        layouts = " ".join(row[f"tensors.{name}.layout"][0] for name in "ABC")
        if race.ratio(row):
            times = f"{1e3 * row['time_ms']:10.1f}{1e3 * race.of_peer(row, 'time_ms'):10.1f}{race.ratio(row):7.3f}"
            times += f"  (the peer computes {part})" if (part := race.of_peer(row, "computes")) else ""
        else:
            peer = f"the peer is {race.of_peer(row, 'status') or 'absent'}"
            times = f"  no ratio: {row['status']}; {row.get('message') or peer}"
        print(f"{row.get('name', ''):32}{shape_of(row):>20}{layouts:>7}{times}", flush=True)


def summarize(races: list[Race]) -> None:
    print(f"\n{'':44}{'raced':>10}{'mean':>7}{'least':>7}{'goal':>12}")
    for race in races:
        line = f"{race.suite.title:44}{f'{len(race.raced)} of {len(race.rows)}':>10}"
        if race.raced:
            least = race.ratio(race.raced[0])
            line += f"{race.mean:7.3f}{least:7.3f}"
            if goal := race.suite.goal:
                is_met = race.mean >= goal[0] and least >= goal[1] and len(race.raced) == len(race.rows)
                line += f"{', '.join(f'{each:.2f}' for each in goal if each):>12}  {'met' if is_met else 'missed'}"
        print(line)


def plot(races: list[Race], path: Path) -> None:
    """One bar a case, on a logarithmic scale."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FixedLocator, FormatStrFormatter, NullLocator

    figure = Figure(figsize=(10, 3.4 * len(races)), layout="constrained")
    figure.suptitle(f"Speed relative to the vendor's library, on {races[0].rows[0]['device']}")
    for axes, race in zip(figure.subplots(len(races), squeeze=False)[:, 0], races, strict=True):
        if not (rows := race.raced):
            continue
        ratios = [race.ratio(row) for row in rows]
        colours = ["#2b7bba" if ratio >= 1 else "#d1603d" for ratio in ratios]
        axes.bar(range(len(rows)), [ratio - 1 for ratio in ratios], bottom=1, color=colours)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_yscale("log")
        axes.set_ylim(min(*ratios, 1) * 0.98, max(*ratios, 1) * 1.02)
        ticks = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4) if max(ratios) > 1.6 else [each / 20 for each in range(1, 33)]
        axes.yaxis.set(major_locator=FixedLocator(ticks), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(FormatStrFormatter("%.2f"))
        shapes = [shape_of(row) for row in rows]
        labels = shapes if len(set(shapes)) > 1 else [row.get("name", "") for row in rows]
        axes.set_xticks(range(len(rows)), labels, rotation=90, fontsize=7)
        axes.set_title(f"{race.suite.title}: geometric mean {race.mean:.3f}")
        axes.margins(x=0.01)
    figure.savefig(path)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (pipeline.KernelbedError, OSError) as error:
        sys.exit(str(error))
