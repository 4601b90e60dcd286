"""Which cases of a run get the thorough checks under `verify.thorough=auto`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pipeline.config.request import Request
from pipeline.errors import KernelbedError
from pipeline.sweep.planner import satisfies
from pipeline.sweep.space import Dimension, Point, constraints_of, count_points, point_at, points_of

MOST_THOROUGH = 20


def sampled_points(request: Request, dimensions: Sequence[Dimension]) -> Iterator[Point]:
    """Every point of the sweep, each marked as sampled or not."""

    def is_case(index: int) -> bool:
        with suppress(KernelbedError):  # planning reports it, or a launcher's machine has no GPU to ask
            return not constraints or satisfies(request.resolve(point_at(dimensions, index).values).config, constraints)
        return True

    constraints = constraints_of(request)
    chosen = spread_evenly(count_points(dimensions), is_case)
    return (replace(point, is_sampled=index in chosen) for index, point in enumerate(points_of(dimensions)))


def spread_evenly(count: int, is_case: Callable[[int], bool] = lambda index: True) -> set[int]:
    """The indices of MOST_THOROUGH cases among `count` points, or of all if there are no more.

    A point that a constraint rules out is no case, and the nearest that is takes its place.
    """
    chosen: set[int] = set()
    is_case = cache(is_case)
    for place in range(MOST_THOROUGH):
        aim = place * (count - 1) // (MOST_THOROUGH - 1)
        nearest_first = (index for step in range(count) for index in (aim + step, aim - step) if 0 <= index < count)
        found = next((index for index in nearest_first if index not in chosen and is_case(index)), None)
        if found is None:
            break
        chosen.add(found)
    return chosen
