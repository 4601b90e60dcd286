"""How near the search gets to the exhaustive best with a quarter of the cases.

    python benchmarks/sweeps.py --alone --keep race
    python benchmarks/search.py race/default_checks.h5

The search is the real one. It reads each case's time from the exhaustive sweep instead of measuring it again.
"""

import math
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from pipeline.config.request import load_request
from pipeline.config.sweep_schema import SearchConfig
from pipeline.results.reader import open_results
from pipeline.sweep.search import Search
from pipeline.sweep.space import Dimension, Point, dimensions_of

EXPERIMENT = Path(__file__).resolve().with_name("sweeps.yaml")
MARGIN = 0.03

Times = dict[tuple[object, ...], float | None]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--share", type=float, default=0.25, help="of the cases, as the budget")
    options = parser.parse_args()
    dimensions = dimensions_of(load_request(EXPERIMENT, multirun=True))
    keys = [dimension.axes[0].key for dimension in dimensions]
    with open_results(options.results) as results:
        times: Times = {
            tuple(case.row[key] for key in keys): float(case.row["time_ms"]) if case.status == "passed" else None
            for case in results
        }
    best, budget = min(filter(None, times.values())), int(len(times) * options.share)
    near = sum(time_ms <= best * (1 + MARGIN) for time_ms in filter(None, times.values()))
    print(f"{len(times)} cases, {near} of them within {MARGIN:.0%} of the best, {best:.4f} ms; a budget of {budget}")
    hits = 0
    for seed in range(options.seeds):
        found = least_time_found(SearchConfig(cases=budget, seed=seed), dimensions, times)
        hits += found <= best * (1 + MARGIN)
        print(f"seed {seed}: {found:.4f} ms, {found / best - 1:+.1%}")
    by_chance = 1 - math.comb(len(times) - near, budget) / math.comb(len(times), budget)
    print(
        f"{hits} of {options.seeds} seeds are within {MARGIN:.0%}; random choice succeeds {by_chance:.0%} of the time"
    )


def least_time_found(budget: SearchConfig, dimensions: Sequence[Dimension], times: Times) -> float:
    measured: list[float | None] = []

    def measure(points: list[Point]) -> list[float | None]:
        measured.extend(times[tuple(point.values.values())] for point in points)
        return measured[-len(points) :]

    Search(budget, dimensions).run(lambda point: tuple(point.values.values()) in times, measure)
    return min(filter(None, measured))


if __name__ == "__main__":
    main()
