"""Looking for each problem's best variant with Optuna, in a space too large to list."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, product

from pipeline.config.request import Axis
from pipeline.config.sweep_schema import SearchConfig
from pipeline.errors import ConfigError
from pipeline.sweep.extras import import_extra
from pipeline.sweep.space import Dimension, Point, count_points, points_of

INTERVAL_STEPS = 1001
ROUND = 4  # cases proposed together, so that they compile side by side
STEPS_NEAR_A_PROPOSAL = 200
POINTS_TRIED_LAST = 10_000

Indices = tuple[int, ...]
IsAllowed = Callable[[Point], bool]
Measure = Callable[[list[Point]], list[float | None]]  # scores; None for a case that did not pass


class Search:
    """Problems are listed, never searched: the least time would only find the smallest."""

    def __init__(self, budget: SearchConfig, dimensions: Sequence[Dimension]) -> None:
        self._budget = budget
        self._problems = [dimension for dimension in dimensions if not _holds_rivals(dimension)]
        self._variants = [_in_steps(dimension) for dimension in dimensions if _holds_rivals(dimension)]
        if not self._variants:
            raise ConfigError("sweep.search: there is nothing to search. Add -m, and sweep keys under kernel.")
        self._problem_count = count_points(self._problems)
        self._size = math.prod(dimension.size for dimension in self._variants)
        self.most_cases = self._problem_count * min(budget.cases, self._size) if budget.cases else None
        self._optuna = import_extra("optuna", "search", "sweep.search")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)

    def describe(self) -> str:
        limits = {"cases": self._budget.cases, "seconds": self._budget.seconds}
        budget = " or ".join(f"{limit:,} {unit}" for unit, limit in limits.items() if limit)
        problems = "one problem" if self._problem_count == 1 else f"each of {self._problem_count:,} problems"
        return f"A search among {self._size:,} points for {problems}, until {budget}."

    def run(self, is_allowed: IsAllowed, measure: Measure) -> None:
        for problem in points_of(self._problems):
            self._search(problem, is_allowed, measure)

    def _search(self, problem: Point, is_allowed: IsAllowed, measure: Measure) -> None:
        optuna = self._optuna
        sampler = optuna.samplers.TPESampler(seed=self._budget.seed % 2**32, multivariate=True)
        study = optuna.create_study(sampler=sampler)
        distributions = {
            str(number): optuna.distributions.IntDistribution(0, dimension.size - 1)
            if _is_ordered(dimension)
            else optuna.distributions.CategoricalDistribution(range(dimension.size))
            for number, dimension in enumerate(self._variants)
        }
        chance = random.Random(self._budget.seed)
        seen: set[Indices] = set()

        def proposals() -> Iterator[tuple[Indices, Point]]:
            while True:
                trial = study.ask(distributions)
                study.tell(trial, state=optuna.trial.TrialState.FAIL)  # what is really run is added below
                for indices in self._nearest_first(tuple(trial.params[name] for name in distributions), chance):
                    if indices not in seen:
                        seen.add(indices)
                        if is_allowed(point := self._point(problem, indices)):
                            yield indices, point
                            break
                else:
                    return

        end = time.monotonic() + (self._budget.seconds or math.inf)
        upcoming = islice(proposals(), self._budget.cases)
        while batch := dict(islice(upcoming, ROUND)):
            for indices, score in zip(batch, measure(list(batch.values())), strict=True):
                params = dict(zip(distributions, indices, strict=True))
                value = math.inf if score is None else score
                study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=value))
            if time.monotonic() > end:
                return

    def _point(self, problem: Point, indices: Indices) -> Point:
        for dimension, index in zip(self._variants, indices, strict=True):
            problem |= dimension.point(index)
        return problem

    def _nearest_first(self, start: Indices, chance: random.Random) -> Iterator[Indices]:
        """Optuna proposes points that were run, or that a constraint rules out; a near one is taken in their place."""
        sizes = [dimension.size for dimension in self._variants]

        def near() -> Iterator[Indices]:
            for attempt in range(STEPS_NEAR_A_PROPOSAL):
                indices = list(start)
                for _ in range(math.ceil(attempt / (4 * len(sizes)))):
                    axis = chance.randrange(len(sizes))
                    indices[axis] = min(max(indices[axis] + chance.choice((-1, 1)), 0), sizes[axis] - 1)
                yield tuple(indices)

        if self._size <= POINTS_TRIED_LAST:
            return chain(near(), product(*map(range, sizes)))
        return chain(near(), (tuple(map(chance.randrange, sizes)) for _ in range(POINTS_TRIED_LAST)))


def _holds_rivals(dimension: Dimension) -> bool:
    from pipeline.results.summary import is_shared_by_rivals  # NumPy can wait until the first worker has started

    return not dimension.is_problem_list and not any(is_shared_by_rivals(axis.key) for axis in dimension.axes)


def _in_steps(dimension: Dimension) -> Dimension:
    """An interval as a list, and a list of numbers in rising order."""
    axis = dimension.axes[0]
    if axis.interval:
        low, high, is_logarithmic = axis.interval
        shares = [step / (INTERVAL_STEPS - 1) for step in range(INTERVAL_STEPS)]
        steps = [low * (high / low) ** share if is_logarithmic else low + (high - low) * share for share in shares]
        axis = Axis(axis.key, [round(step) for step in steps] if isinstance(low, int) else steps)
    if len(dimension.axes) > 1 or not isinstance(axis.values, list) or not _holds_numbers(axis):
        return dimension
    return Dimension((replace(axis, values=sorted(set(axis.values))),))


def _is_ordered(dimension: Dimension) -> bool:
    return all(map(_holds_numbers, dimension.axes))


def _holds_numbers(axis: Axis) -> bool:
    return all(isinstance(value, int | float) for value in axis.probes)
