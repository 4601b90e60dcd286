"""A reference evaluated with its own steps rounded, to find errors of a right kernel that no input shows.

An angle computed in f32 from an index is one; probabilities rounded to f16 for a tensor core are another.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pipeline.tensor.dtypes import DType
from pipeline.verify.lazy import Lazy

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_PRODUCTS = frozenset({"matmul", "dot", "einsum", "tensordot"})
PERIODIC = frozenset({"sin", "cos", "tan"})  # fast ones lose the last bits of any angle
SATURATING = frozenset({"tanh", "erf", "erfc", "exp"})
_INDEX_MAKERS = ("arange", "linspace", "indices")
_WITNESSES = 251  # elements by which an operand is known as an output

# The exact values of outputs, and their types. NumPy's are flat and sorted.
Stored = tuple[tuple[Any, DType], ...]


@dataclass(frozen=True)
class Rounding:
    """One way in which the steps might round. Equal values round alike, as in a kernel. Odd trials mirror even ones."""

    trial: int
    error: float  # of any step, as a share of its value
    tensor_core_type: DType | None = None  # what the operands of a product are rounded to
    function_error: float = 0  # of tanh and the like, where they may be computed in a narrow type
    stored: Stored = ()  # an operand that is one of these is rounded to its type

    def of(self, value: Any, step: str) -> Any:
        """A step's operand. One that the arithmetic holds exactly is left as it is."""
        if not isinstance(value, float | complex | np.ndarray | np.generic):
            return value
        array = np.asarray(value)
        if array.dtype == np.complex128:
            return self.of(array.real, step) + 1j * self.of(array.imag, step)
        if array.dtype != np.float64:
            return array if isinstance(value, np.ndarray) else value
        for known, dtype in self.stored if array.ndim else ():
            some = array.flat[:: array.size // _WITNESSES + 1]
            if np.array_equal(known.take(known.searchsorted(some), mode="clip"), some):
                return array.astype(dtype.numpy).astype(float)
        holder, error = np.dtype(np.float32), self.error
        if step in _PRODUCTS and self.tensor_core_type:
            holder, error = self.tensor_core_type.numpy, 2.0**-self.tensor_core_type.precision
        moved = self.moved(array, error)
        moved = moved if step in PERIODIC else np.where(array.astype(holder) == array, array, moved)
        return moved if isinstance(value, np.ndarray) else float(moved)

    def divisor(self, value: Any) -> Any:
        """A kernel may multiply by its reciprocal, which is exact only for a power of two."""
        if (array := np.asarray(value)).dtype != np.float64:
            return value
        is_moved_already = array.astype(np.float32) != array
        return np.where(is_moved_already | (abs(np.frexp(array)[0]) == 0.5), array, self.moved(array, self.error))

    def moved(self, values: np.ndarray, error: float) -> np.ndarray:
        """By between half of `error` and all of it, either way."""
        mixed = np.abs(values).view(np.uint64) + np.uint64(self.trial // 2 + 1)
        for _ in range(2):
            mixed = (mixed ^ mixed >> np.uint64(32)) * GOLDEN
        share = mixed.view(np.int64) / 2.0**64
        return values * (1 + (-1) ** self.trial * error * (share + np.copysign(0.5, share)))


_CURRENT: ContextVar[Rounding] = ContextVar("rounding")


class _Rounded(np.ndarray):
    """An array whose operations round their operands, and give more of its kind."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if any(isinstance(each, Lazy) for each in operands):  # it comes back here with each piece
            return NotImplemented
        rounding, step = _CURRENT.get(), ufunc.__name__.split()[0]
        if method == "at":  # it changes its first operand in place
            return ufunc.at(*map(_plain, operands))
        options = {name: _plain(value) for name, value in options.items()}
        operands = tuple(rounding.of(_plain(each), step) for each in operands)
        if (step, method) == ("divide", "__call__"):
            operands = (operands[0], rounding.divisor(operands[1]))
        result = getattr(ufunc, method)(*operands, **options)
        if step in SATURATING and rounding.function_error and "out" not in options and not np.iscomplexobj(result):
            result = rounding.moved(np.asarray(result, float), rounding.function_error)
        return tracked(result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if Lazy in types:
            return NotImplemented
        if function.__name__ in _PRODUCTS:
            arguments = [_CURRENT.get().of(_plain(each), function.__name__) for each in arguments]
        return tracked(super().__array_function__(function, types, tuple(arguments), options))


def tracked(value: Any) -> Any:
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return tuple(map(tracked, value))
    return value.view(_Rounded) if type(value) is np.ndarray else value


def tracked_if_rounding(values: np.ndarray) -> np.ndarray:
    return tracked(values) if _CURRENT.get(None) else values


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.view(np.ndarray) if isinstance(value, _Rounded) else value


@contextmanager
def rounding_steps(rounding: Rounding, names: Mapping[str, Any]) -> Iterator[None]:
    """Indices made by a user's function are tracked too, whether through NumPy or through its own global `names`."""

    def make(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return tracked(function(*arguments, **options))

    def periodic(function: Callable[[float], float], angle: float) -> float:
        return function(rounding.of(float(angle), function.__name__))

    token = _CURRENT.set(rounding)
    with ExitStack() as patches:
        patches.callback(_CURRENT.reset, token)
        wrappers: Any = ((np, make, _INDEX_MAKERS), (math, periodic, PERIODIC))
        for module, wrapper, functions in wrappers:
            for name in functions:
                original = getattr(module, name)
                for scope in (vars(module), names):
                    if scope.get(name) is original:
                        patches.enter_context(_replaced(scope, name, partial(wrapper, original)))
        yield


@contextmanager
def _replaced(scope: Any, name: str, value: object) -> Iterator[None]:
    original, scope[name] = scope[name], value
    try:
        yield
    finally:
        scope[name] = original
