"""An array as a recipe for any box of its elements, and computing such boxes on every core."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

LARGE = 2**21  # elements; an array with more is worked on in pieces
PIECE = 2**18  # elements: few enough to stay in cache, and enough to hide Python's cost
_LARGEST_UNCUT = 2**24
_MOST_IN_FLIGHT = 2**25  # elements
_MOST_THREADS = 12  # more only wait for the interpreter's lock
_DEEPEST = 150  # steps, each of which takes a few frames of the stack

# Start and stop on the first few axes. All but the last hold one position, so its elements follow one another.
Box = tuple[tuple[int, int], ...]
Piece = Callable[[], np.ndarray]
Started = dict[tuple["Recipe", Box], Piece]
T = TypeVar("T")


class CannotSplit(BaseException):
    """Names the step that needs a whole array. No Exception, so that a user's `except` lets it through."""


def index_of(box: Box) -> tuple[slice, ...]:
    return tuple(slice(*bounds) for bounds in box)


def shape_of(box: Box, shape: Sequence[int]) -> tuple[int, ...]:
    return (*(stop - start for start, stop in box), *shape[len(box) :])


def first_of(box: Box, shape: Sequence[int]) -> int:
    """The logical index at which it starts."""
    return sum(start * math.prod(shape[axis + 1 :]) for axis, (start, _) in enumerate(box))


def split(box: Box, shape: Sequence[int], elements: float, axes: int) -> Iterator[Box]:
    """Into boxes of about this many elements, as far as cutting the first few axes can."""
    (*outer, (first, last)), row = box, math.prod(shape[len(box) :])
    if row > elements and len(box) < axes:
        for at in range(first, last):
            yield from split((*outer, (at, at + 1), (0, shape[len(box)])), shape, elements, axes)
    else:
        rows = max(1, int(elements / max(row, 1)))
        yield from ((*outer, (start, min(start + rows, last))) for start in range(first, last, rows))


def covering(start: int, stop: int, shape: Sequence[int]) -> Iterator[Box]:
    """The boxes, on every axis of this shape, that hold these logical indices."""
    while start < stop:
        *outer, at = map(int, np.unravel_index(start, shape))
        count = min(stop - start, shape[-1] - at)
        yield (*((each, each + 1) for each in outer), (at, at + count))
        start += count


@dataclass(frozen=True, eq=False)
class Recipe:
    shape: tuple[int, ...]
    dtype: np.dtype
    # Reads from the device what a box needs, and returns the arithmetic, which any thread may then do.
    prepare: Callable[[Box, Started], Piece]
    axes: int  # how many of the first a box may cut
    growth: float = 1  # the most elements that any step makes, for each of these
    least: float = 1  # the most elements of any step that cannot be cut: no piece can be smaller
    depth: int = 0
    permuted: "Callable[[tuple[int, ...]], Recipe] | None" = None  # for a tensor, which can be read in any order

    def __post_init__(self) -> None:
        if self.least > _LARGEST_UNCUT:
            raise CannotSplit(f"a step that needs {self.least:,.0f} elements at once")
        if self.depth > _DEEPEST:
            raise CannotSplit(f"more than {_DEEPEST} steps")

    @staticmethod
    def following(
        earlier: Sequence["Recipe"],
        shape: tuple[int, ...],
        dtype: np.dtype,
        prepare: Callable[[Box, Started], Piece],
        axes: int,
    ) -> "Recipe":
        """A step that takes all of each earlier one."""
        growth = max(1, *(each.growth * math.prod(each.shape) / math.prod(shape) for each in earlier))
        least = max(growth * math.prod(shape[axes:]), *(each.least for each in earlier))
        return Recipe(shape, dtype, prepare, axes, growth, least, 1 + max(each.depth for each in earlier))

    @property
    def piece_size(self) -> float:
        return max(PIECE, self.least) / self.growth

    def start(self, box: Box, started: Started) -> Piece:
        """A step that several others use is done once."""
        if (key := (self, box)) not in started:
            started[key] = _Once(self.prepare(box, started))
        return started[key]

    def boxes(self, within: Sequence[Box] | None = None, axes: int | None = None) -> Iterator[Box]:
        for box in within or [((0, self.shape[0]),)]:
            yield from split(box, self.shape, self.piece_size, min(self.axes, axes or self.axes))

    def pieces(self, finish: Callable[[np.ndarray], T], boxes: Iterable[Box]) -> Iterator[T]:
        """`finish` of each box's values, in order. Only this thread touches the device."""
        threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
        waiting: deque[Future[T]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for box in boxes:
                waiting.append(pool.submit(copy_context().run, _finished, finish, self.start(box, {})))
                if len(waiting) >= min(
                    2 * threads, _MOST_IN_FLIGHT / (self.growth * math.prod(shape_of(box, self.shape)))
                ):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def values(self, within: Sequence[Box] | None = None) -> np.ndarray:
        """All, or those of boxes on equally many axes, which are then one axis."""
        if not math.prod(self.shape):
            return np.empty(self.shape, self.dtype)
        flat = np.concatenate(list(self.pieces(lambda piece: np.asarray(piece).ravel(), self.boxes(within))))
        return flat.reshape(-1, *self.shape[len(within[0]) if within else 1 :])


class _Once:
    def __init__(self, piece: Piece) -> None:
        self._piece = piece

    def __call__(self) -> np.ndarray:
        values = self._piece()
        self._piece = lambda: values  # which also lets go of the operands
        return values


def _finished(finish: Callable[[np.ndarray], Any], piece: Piece) -> Any:
    with np.errstate(all="ignore"):
        try:
            values = piece()
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise CannotSplit(f"{type(error).__name__}: {error}") from None
        return finish(values)
