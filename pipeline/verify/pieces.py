"""An array as a recipe for any span of its rows, and computing such spans on every core."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

LARGE = 2**21  # elements; an array with more is worked on in pieces
PIECE = 2**18  # elements: few enough to stay in cache, and enough to hide Python's cost
_LONGEST_ROW = 2**24
_MOST_IN_FLIGHT = 2**25  # elements
_MOST_THREADS = 12  # more only wait for the interpreter's lock
_DEEPEST = 150  # steps, each of which takes a few frames of the stack

Span = tuple[int, int]
Piece = Callable[[], np.ndarray]
Started = dict[tuple["Recipe", int, int], Piece]
T = TypeVar("T")


class CannotSplit(BaseException):
    """Names the step that needs a whole array. No Exception, so that a user's `except` lets it through."""


@dataclass(frozen=True, eq=False)
class Recipe:
    shape: tuple[int, ...]
    dtype: np.dtype
    # Reads from the device what these rows need, and returns the arithmetic, which any thread may then do.
    prepare: Callable[[int, int, Started], Piece]
    width: float  # the most elements that any step makes for one of these rows
    least: int  # the longest row of any step: no piece can be smaller
    depth: int = 0
    permuted: "Callable[[tuple[int, ...]], Recipe] | None" = None  # for a tensor, which can be read in any order

    def __post_init__(self) -> None:
        if self.least > _LONGEST_ROW:
            raise CannotSplit(f"one step of its first axis has {self.least:,} elements")
        if self.depth > _DEEPEST:
            raise CannotSplit(f"it has more than {_DEEPEST} steps")

    @staticmethod
    def reading(shape: tuple[int, ...], dtype: np.dtype, read: Callable[[int, int], Piece]) -> "Recipe":
        row = math.prod(shape[1:])
        return Recipe(shape, dtype, lambda start, stop, _: read(start, stop), row, row)

    @property
    def rows_in_piece(self) -> int:
        return max(1, int(max(PIECE, self.least) / max(self.width, 1)))

    def start(self, start: int, stop: int, started: Started) -> Piece:
        """A step that several others use is done once."""
        if (key := (self, start, stop)) not in started:
            started[key] = _Once(self.prepare(start, stop, started))
        return started[key]

    def pieces(self, finish: Callable[[np.ndarray], T], spans: Iterable[Span] | None = None) -> Iterator[T]:
        """`finish` of each piece, in order. Only this thread touches the device."""
        rows, elements = self.rows_in_piece, max(PIECE, self.least)
        threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
        waiting: deque[Future[T]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for first, last in [(0, self.shape[0])] if spans is None else spans:
                for start in range(first, last, rows):
                    piece = self.start(start, min(start + rows, last), {})
                    waiting.append(pool.submit(copy_context().run, _finished, finish, piece))
                    if len(waiting) >= min(2 * threads, _MOST_IN_FLIGHT // elements):
                        yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def rows(self, spans: Iterable[Span] | None = None) -> np.ndarray:
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *self.pieces(np.asarray, spans)])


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
