"""Trying the sizes that break kernels, and shrinking a failure to the smallest."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import combinations, cycle, islice

from pipeline.config.request import Request
from pipeline.errors import CaseError, ConfigError
from pipeline.operations.plan import Plan, plan_case
from pipeline.operations.registry import operation_of
from pipeline.sweep.devices import devices_for
from pipeline.sweep.observer import Entry
from pipeline.sweep.planner import satisfies
from pipeline.sweep.space import Point
from pipeline.sweep.thorough import spread_evenly

Sizes = tuple[int, ...]
Run = Callable[[list[Point]], list[Entry]]

_SMALL = (1, 2, 3, 5, 7, 13, 61, 251, 1021)  # 1 and primes
_USUAL_TILES = (4, 8, 32)  # a vector's elements, and a warp
_LARGEST_TILE = 8192
_FARTHEST_SNAP = 256
_LEAST_ELEMENTS = 2**21  # a case may have this many, or twice the configured problem's


class Fuzzer:
    def __init__(self, request: Request) -> None:
        self._request = request
        base = request.base
        plan = plan_case(base, devices_for(base).devices[0])
        whole = [name for name, value in base.problem.items() if type(value) is int and value > 0]
        sizing = [name for name in whole if self._decides_a_shape(name, plan)]
        # A size on the command line is held, unless that would leave nothing to try.
        self.names = [name for name in sizing if not request.sets(f"problem.{name}")] or sizing
        if not self.names:
            raise ConfigError("problem: no whole number here sets a tensor's extent, so there is no size to fuzz.")
        self._start: Sizes = tuple(int(str(base.problem[name])) for name in self.names)
        self._elements = cache(self._count_elements)
        if (elements := self._elements(self._start)) is None:
            raise ConfigError("sweep.constraints: fuzzing starts from the configured sizes, which they rule out.")
        self._most_elements = max(2 * elements, _LEAST_ELEMENTS)
        tiles = _tiles(plan)
        near_tiles = {count * tile + step for tile in tiles for count in (1, 2) for step in (-1, 0, 1)}
        self._awkward = [
            sorted({*near_tiles, size - 1, size, size + 1, *(each for each in _SMALL if each <= size)} - {0})
            for size in self._start
        ]

    def run(self, run: Run, count: int) -> Entry | None:
        """The smallest failure that it found."""
        distinct: dict[Sizes, None] = {}
        for proposal in self._proposals():
            distinct[proposal] = None
            if len(distinct) == count:
                break
        sizes = list(distinct)
        sampled = spread_evenly(len(sizes))
        entries = run([self._point(each, index in sampled) for index, each in enumerate(sizes)])
        failures = [(each, entry) for each, entry in zip(sizes, entries, strict=True) if entry.status.failed]
        return self._shrink(*min(failures, key=lambda pair: self._elements(pair[0]) or 0), run) if failures else None

    def _proposals(self) -> Iterator[Sizes]:
        """All ones, then each size's awkward values in a seeded order, so that all are met before any is met twice."""
        chance = random.Random(self._request.base.seed)
        yield self._toward(tuple(1 for _ in self.names))
        for _ in range(1 if len(self.names) == 1 else 8):
            shuffled = [chance.sample(values, len(values)) for values in self._awkward]
            for wanted in islice(zip(*map(cycle, shuffled), strict=True), max(map(len, shuffled))):
                yield self._toward(wanted)

    def _toward(self, wanted: Sizes) -> Sizes:
        """The wanted sizes, or near ones that are allowed. Sizes that shrink move first, to make room."""
        sizes = self._start
        for axis in sorted(range(len(sizes)), key=lambda axis: wanted[axis] / sizes[axis]):
            sizes = self._snapped(sizes, axis, wanted[axis]) or sizes
        if sizes == self._start and len(sizes) > 1:  # a constraint may tie them together, as m == n does
            return next((each for size in _outwards(wanted[0]) if self._allows(each := (size,) * len(sizes))), sizes)
        return sizes

    def _snapped(self, sizes: Sizes, axis: int, wanted: int) -> Sizes | None:
        for size in _outwards(wanted):
            if (elements := self._elements(moved := _with(sizes, axis, size))) is not None:
                return moved if elements <= self._most_elements else None
        return None

    def _shrink(self, sizes: Sizes, failure: Entry, run: Run) -> Entry:
        def still_fails(smaller: Sizes | None) -> bool:
            nonlocal sizes, failure
            if smaller is None or not math.prod(smaller) < math.prod(sizes) or not self._allows(smaller):
                return False
            (entry,) = run([self._point(smaller, failure.point.is_sampled)])
            if entry.status == failure.status:
                sizes, failure = smaller, entry
            return entry.status == failure.status

        before = None
        while sizes != before:
            before = sizes
            for axis, awkward in enumerate(self._awkward):
                passes = 0
                for size in sorted({*range(1, 9), *awkward}):
                    if size >= sizes[axis] or still_fails(self._snapped(sizes, axis, size)):
                        break
                    passes = size
                while (middle := (passes + sizes[axis]) // 2) > passes:
                    if not still_fails(self._snapped(sizes, axis, middle)):
                        passes = middle
        return failure

    def _point(self, sizes: Sizes, is_sampled: bool = True) -> Point:
        values = {f"problem.{name}": size for name, size in zip(self.names, sizes, strict=True)}
        return Point(values, is_sampled=is_sampled)

    def _allows(self, sizes: Sizes) -> bool:
        return (elements := self._elements(sizes)) is not None and elements <= self._most_elements

    def _count_elements(self, sizes: Sizes) -> int | None:
        """None for sizes that a constraint rules out, or that give no whole extents."""
        with suppress(ConfigError, CaseError):
            config = self._request.resolve(self._point(sizes).values).config
            if satisfies(config, config.sweep.constraints):
                return sum(
                    each.spec.size for each in operation_of(config, devices_for(config).devices[0]).tensors.values()
                )
        return None

    def _decides_a_shape(self, name: str, plan: Plan) -> bool:
        with suppress(ConfigError, CaseError):
            doubled = self._request.resolve({f"problem.{name}": 2 * int(str(plan.config.problem[name]))}).config
            tensors = operation_of(doubled, plan.operation.facts).tensors
            return any(tensors[each].spec.shape != tensor.spec.shape for each, tensor in plan.tensors.items())
        return False


def _tiles(plan: Plan) -> set[int]:
    """Block sizes and tunables, and the products of two, as a block of threads with several items each covers."""
    blocks = {size for each in plan.subject.launches if each.block for size in (*each.block, math.prod(each.block))}
    given = blocks | {value for value in plan.subject.params.values() if type(value) is int}
    products = () if plan.config.kernel.builtin else {a * b for a, b in combinations(given, 2)}
    return {tile for tile in (*given, *products, *_USUAL_TILES) if 1 < tile <= _LARGEST_TILE}


def _outwards(size: int) -> Iterator[int]:
    return (near for step in range(_FARTHEST_SNAP) for near in dict.fromkeys((size + step, size - step)) if near > 0)


def _with(sizes: Sizes, axis: int, size: int) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])
