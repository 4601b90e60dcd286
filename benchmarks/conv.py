"""Races the built-in convolution against cuDNN in bf16, in each direction, and sums the races up in one table.

Every case is verified, then timed in turn with the fastest of cuDNN's candidates, on normal data and with a cold L2.
A ratio above 1 means that kernelbed is faster.
"""

import sys
import tempfile
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from random import Random

from gemm import Race, measure, summarize
from gemm_suites import HERE, Problem, Suite, write

import pipeline

GOALS = {"fprop": (1.15, 0.9), "dgrad": (1.1, 0.9), "wgrad": (1.1, 0.9)}
FEW_CHANNELS = 4
RANDOM_COUNT = 25
RANDOM_FLOPS = (2e9, 4e11)


def random_layers(draw: Random) -> list[Problem]:
    """The first takes images of 3 channels."""
    layers: list[Problem] = []
    while len(layers) < RANDOM_COUNT:
        n, size = draw.choice((1, 2, 8, 32, 128)), draw.choice((7, 10, 14, 20, 28, 40, 56, 64, 96, 128, 256))
        c, k = (draw.choice((64, 96, 128, 192, 256, 384, 512, 768, 1024)) for _ in "ck")
        taps, stride = draw.choice((1, 1, 3, 3, 3, 5)), draw.choice((1, 1, 1, 2))
        if not layers:
            size, c, k, taps, stride = draw.choice((224, 256, 384)), 3, draw.choice((32, 64, 96)), max(taps, 3), 2
        if RANDOM_FLOPS[0] <= 2 * n * (size // stride * taps) ** 2 * c * k <= RANDOM_FLOPS[1]:
            sizes = {"n": n, "h": size, "w": size, "c": c, "k": k, "r": taps, "s": taps}
            layers.append({"name": f"random_{len(layers):02}", **sizes, "pad": taps // 2, "stride": stride})
    return layers


def parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--only", action="append", choices=GOALS, help="run this direction; may be repeated")
    parser.add_argument("--sample", type=int, metavar="N", help="run only N layers")
    layers = parser.add_mutually_exclusive_group()
    layers.add_argument("--shapes", type=Path, default=HERE / "shapes" / "conv.csv", metavar="FILE.csv")
    layers.add_argument("--fresh", type=int, metavar="SEED", help="draw random layers in place of a list")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the results files")
    options = parser.parse_args()
    if options.sample is not None and options.sample < 1:
        parser.error("--sample needs a count from 1")
    return options


def report(race: Race) -> None:
    print(f"\n{race.suite.title}, against cuDNN, on {race.rows[0]['device']}")
    print(f"{'':32}{'n h w c k r s':>30}{'ours us':>10}{'peer us':>10}{'ratio':>7}")
    for row in race.rows:
        if race.ratio(row):
            times = f"{1e3 * row['time_ms']:10.1f}{1e3 * race.of_peer(row, 'time_ms'):10.1f}{race.ratio(row):7.3f}"
        else:
            peer = f"cuDNN is {race.of_peer(row, 'status') or 'absent'}"
            times = f"  no ratio: {row['status']}; {row.get('message') or peer}"
        sizes = " ".join(str(int(row[f"problem.{name}"])) for name in "nhwckrs")
        print(f"{row.get('name', ''):32}{sizes:>30}{times}", flush=True)


def without_first_layers(race: Race) -> Race:
    suite = replace(race.suite, title=f"{race.suite.title}, over {FEW_CHANNELS} channels", goal=None)
    return Race(suite, [row for row in race.rows if row["problem.c"] > FEW_CHANNELS])


def main() -> int:
    options, races = parse_arguments(), []
    layers = options.shapes if options.fresh is None else random_layers(Random(options.fresh))
    with tempfile.TemporaryDirectory() as scratch:
        for direction in dict.fromkeys(options.only or GOALS):
            suite = Suite(direction, layers, f"kernel=conv2d problem.direction={direction}", GOALS[direction], "cudnn")
            listed = (suite.sampled(options.sample) if options.sample else suite).problems
            problems = listed if isinstance(listed, Path) else write(listed, Path(scratch, "layers.csv"))
            path = (options.keep or Path(scratch)) / f"{direction}.h5"
            races.append(Race(suite, measure(problems, path, suite.settings, options.overrides)))
            report(races[-1])
    summarize([each for race in races for each in (race, without_first_layers(race))])
    return int(any(len(race.raced) < len(race.rows) for race in races))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (pipeline.KernelbedError, OSError) as error:
        sys.exit(str(error))
