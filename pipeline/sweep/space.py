"""The points of a sweep: the product of its axes, its paired keys and its problem list."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.config.request import Axis, Request
from pipeline.config.sweep_schema import SweepConfig
from pipeline.errors import ConfigError, suggestion
from pipeline.sweep.problems import read_problems

MAX_POINTS = 100_000
_FIXED_FOR_A_RUN = ("output", "sweep", "device.ids")
_DECIDES_THE_DATA = ("device", "problem", "tensors", "init", "seed")


@dataclass(frozen=True, slots=True)
class Point:
    values: Mapping[str, Any] = field(default_factory=dict)  # by dotted key, or by group
    name: str = ""  # from a problem list
    groups: tuple[str, ...] = ()  # the keys that choose an option of a config group
    is_sampled: bool = True  # for the checks of verify.thorough=auto

    def __or__(self, other: "Point") -> "Point":
        return Point({**self.values, **other.values}, self.name or other.name, self.groups + other.groups)

    @property
    def columns(self) -> dict[str, Any]:
        return {f"{key}.choice" if key in self.groups else key: value for key, value in self.values.items()}

    def __str__(self) -> str:
        values = (
            f"{key.removeprefix('kernel.params.').removeprefix('problem.')}={value}"
            for key, value in self.values.items()
        )
        return " ".join([self.name, *values]).strip()


@dataclass(frozen=True)
class Dimension:
    """Keys that move in step: one axis, a paired group, or the columns of a problem list."""

    axes: tuple[Axis, ...]
    names: Sequence[str] = ()
    is_problem_list: bool = False

    @property
    def size(self) -> int:
        return len(self.names) if self.is_problem_list else len(self.axes[0].values)

    @property
    def decides_the_data(self) -> bool:
        return self.is_problem_list or any(_is_under(axis.key, _DECIDES_THE_DATA) for axis in self.axes)

    def point(self, index: int) -> Point:
        return Point(
            {axis.key: axis.values[index] for axis in self.axes},
            self.names[index] if self.names else "",
            tuple(axis.key for axis in self.axes if axis.is_group),
        )


def dimensions_of(request: Request) -> list[Dimension]:
    """Those that decide the data come first, so that neighbouring cases share inputs and references."""
    _check_settings(request.base.sweep)
    for axis in request.axes:
        if _is_under(axis.key, _FIXED_FOR_A_RUN):
            raise ConfigError(f"{axis.key}: it holds for a whole run, so it cannot be swept. Give it one value.")
    axes = {axis.key: axis for axis in request.axes}
    groups = {keys[0]: keys for keys in _paired_keys(request, axes)}
    followers = {key for keys in groups.values() for key in keys[1:]}
    dimensions = [
        Dimension(tuple(axes[key] for key in groups.get(first, [first]))) for first in axes if first not in followers
    ]
    if request.base.sweep.problems:
        dimensions.insert(0, _problem_list(request))
    return sorted(dimensions, key=lambda dimension: not dimension.decides_the_data)


def is_search(sweep: SweepConfig) -> bool:
    return sweep.search.cases is not None or sweep.search.seconds is not None


def constraints_of(request: Request) -> list[str]:
    """A single run is run as it was asked for."""
    sweep = request.base.sweep
    return sweep.constraints if request.axes or sweep.problems else []


def count_points(dimensions: Sequence[Dimension]) -> int:
    """Refuses what cannot be listed."""
    for axis in (axis for dimension in dimensions for axis in dimension.axes if axis.interval):
        raise ConfigError(f"{axis.key}: an interval is only for a search over a kernel's keys. Use range().")
    size = math.prod(dimension.size for dimension in dimensions)
    if size > MAX_POINTS:
        raise ConfigError(
            f"sweep: {size:,} points is past the limit of {MAX_POINTS:,}. "
            "Sweep fewer values, or search them with sweep.search.cases=N."
        )
    return size


def points_of(dimensions: Sequence[Dimension], start: Point = Point()) -> Iterator[Point]:
    if not dimensions:
        yield start
        return
    for index in range(dimensions[0].size):
        yield from points_of(dimensions[1:], start | dimensions[0].point(index))


def point_at(dimensions: Sequence[Dimension], index: int) -> Point:
    """In the order of `points_of`."""
    point = Point()
    for dimension in reversed(dimensions):
        index, place = divmod(index, dimension.size)
        point = dimension.point(place) | point
    return point


def _check_settings(sweep: SweepConfig) -> None:
    if is_search(sweep) and sweep.launcher != "local":
        raise ConfigError("sweep.search: a search waits for each few results, so it needs sweep.launcher=local.")
    if sweep.leaders < 0:
        raise ConfigError(f"sweep.leaders: {sweep.leaders} is negative. Use 0 or more.")
    amounts = {
        "batch_size": sweep.batch_size,
        "jobs": sweep.jobs,
        "search.cases": sweep.search.cases,
        "search.seconds": sweep.search.seconds,
    }
    for key, amount in amounts.items():
        if amount is not None and not amount > 0:
            raise ConfigError(f"sweep.{key}: {amount} leaves nothing to run. Use more than 0.")


def _is_under(key: str, parents: Iterable[str]) -> bool:
    return any(key == parent or key.startswith(f"{parent}.") for parent in parents)


def _paired_keys(request: Request, axes: Mapping[str, Axis]) -> list[list[str]]:
    paired = request.base.sweep.paired
    groups = [paired] if all(isinstance(key, str) for key in paired) else paired
    if not all(isinstance(keys, list) and all(isinstance(key, str) for key in keys) for keys in groups):
        raise ConfigError("sweep.paired: give a list of swept keys, or a list of such lists: [[a, b], [c, d]].")
    every_key = [key for keys in groups for key in keys]
    if len(set(every_key)) < len(every_key):
        raise ConfigError("sweep.paired: a key is named twice. Put all the keys that move in step in one list.")
    if not axes:
        return []  # one run of an experiment that can also be swept
    for keys in groups:
        swept = [key for key in keys if key in axes]
        if fixed := [key for key in keys if key not in axes and not request.sets(key)]:
            raise ConfigError(f"sweep.paired: {fixed[0]} is not swept. {suggestion(fixed[0], axes)}")
        if any(axes[key].interval for key in swept):
            raise ConfigError("sweep.paired: an interval cannot be paired. List its values, or use range().")
        sizes = {key: len(axes[key].values) for key in swept}
        if len(set(sizes.values())) > 1:
            counts = ", ".join(f"{key} has {size}" for key, size in sizes.items())
            raise ConfigError(f"sweep.paired: paired keys need equally many values, but {counts}.")
    return [swept for keys in groups if (swept := [key for key in keys if key in axes])]


def _problem_list(request: Request) -> Dimension:
    base = request.base
    columns, names = read_problems(Path(str(base.sweep.problems)), base, MAX_POINTS)
    # The command line beats a file, and this is one.
    swept = {axis.key for axis in request.axes}
    axes = tuple(Axis(key, values) for key, values in columns.items() if key not in swept and not request.sets(key))
    return Dimension(axes, names, is_problem_list=True)
