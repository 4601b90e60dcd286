"""An array that stands in for a large tensor in a reference, and only records what is done to it.

It has the whole shape, so `len(x)` and `x.shape` are right. It takes the steps in which each row of the result follows
from a few rows of the operands, and sums over rows. Any other step raises CannotSplit, unless the array is small.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from pipeline.verify.pieces import (
    LARGE,
    Box,
    CannotSplit,
    Piece,
    Recipe,
    Started,
    covering,
    first_of,
    index_of,
    shape_of,
)

_MOST_SINGLE_ROWS = 64  # more are a loop over the rows, which is quicker on a whole array


class Lazy(NDArrayOperatorsMixin):
    def __init__(self, recipe: Recipe, is_shared: bool = False) -> None:
        self.recipe = recipe
        self._is_shared = is_shared  # it is a view or has one, so that a change in place would have to reach another
        self._single_rows = 0

    shape = property(lambda self: self.recipe.shape)
    dtype = property(lambda self: self.recipe.dtype)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    real = property(np.real)
    imag = property(np.imag)
    T = property(np.transpose)
    mT = property(lambda self: np.swapaxes(self, -1, -2))

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        whole = self._whole("np.asarray, or a use as an index")
        return np.array(whole, dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        return partial(getattr(np, name), self) if name in _METHODS else getattr(self._whole(name), name)

    def copy(self) -> "Lazy":
        return Lazy(self.recipe)

    def astype(self, dtype: Any, **options: Any) -> "Lazy":
        return _by_rows(lambda x: x.astype(dtype, **options), [self])

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return self.copy().reshape(-1)

    def __getitem__(self, index: Any) -> Any:
        first, *rest = self._parts(index)
        if isinstance(first, int | np.integer) and _is_basic(rest) and self._single_rows < _MOST_SINGLE_ROWS:
            row, self._single_rows, self._is_shared = range(len(self))[first], self._single_rows + 1, True
            if math.prod(self.shape[1:]) <= LARGE:
                return _read_only(self.recipe.values([((row, row + 1),)]))[0, *rest]
            return self[row : row + 1].reshape(self.shape[1:])[(*rest,)]
        if _counts_up(first, len(self)) and all(np.ndim(each) == 1 for each in rest):  # one pick from each row
            return _by_rows(lambda x, *picks: x[np.arange(len(x)), *picks], [self, *rest], 1, range(1 + len(rest)))
        if not isinstance(first, slice) or not (rows := range(len(self))[first]) or rows.step < 0:
            return self._whole("an index on the first axis")[index]
        self._is_shared, recipe = True, _sliced(self.recipe, 0, rows)
        for axis, part in enumerate(takewhile(lambda part: isinstance(part, slice), rest[: self.ndim - 1]), 1):
            if (kept := range(self.shape[axis])[part]).step == 1 and 2 * len(kept) > self.shape[axis]:
                recipe, rest[axis - 1] = _sliced(recipe, axis, kept), slice(None)  # so that it can still be cut
        chosen = Lazy(recipe, is_shared=True)
        return _by_rows(lambda x, *parts: x[:, *parts], [chosen, *map(_fixed, rest)], _kept(rest), [0])

    def __setitem__(self, index: Any, value: Any) -> None:
        first, *rest = self._parts(index)
        if isinstance(first, Lazy) and first.dtype == bool and first.shape == self.shape and not np.ndim(value):
            return self._become(np.where(first, np.array(value, self.dtype), self))
        if not (isinstance(first, slice) and first == slice(None) and _is_basic(rest)):
            raise CannotSplit("an assignment to some of its rows")

        def assigned(target: np.ndarray, new: Any) -> np.ndarray:
            target = target.copy()
            target[:, *rest] = new
            return target

        rank = _hollow(self.shape)[:, *rest].ndim
        is_aligned = np.ndim(value) == rank
        axes = _kept(rest) if is_aligned else min(_kept(rest), rank - np.ndim(value))
        self._become(_by_rows(assigned, [self, value], axes, [0, 1] if is_aligned else [0]))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        if out is not None:
            if not (len(out) == 1 and isinstance(out[0], Lazy) and method == "__call__" and not options):
                raise CannotSplit(f"{ufunc.__name__} into an existing array")
            out[0]._become(ufunc(*operands))
            return out[0]
        if method == "__call__" and ufunc is np.matmul and not options:
            return _product(*operands)
        if method == "__call__" and ufunc.nout == 1 and not ufunc.signature and "where" not in options:
            return _by_rows(partial(ufunc, **options), operands)
        if method == "at":
            raise CannotSplit(f"{ufunc.__name__}.at")
        return _on_whole(getattr(ufunc, method), operands, options, ufunc.__name__)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        rule = _RULES.get(function)
        result = rule(function, *arguments, **options) if rule and "out" not in options else NotImplemented
        return _on_whole(function, arguments, options, function.__name__) if result is NotImplemented else result

    def _parts(self, index: Any) -> tuple[Any, ...]:
        """An index whose first part is about the first axis, or is None."""
        parts = index if isinstance(index, tuple) else (index,)
        if parts and parts[0] is not ...:
            return parts
        used = sum(np.ndim(part) if np.asarray(part).dtype == bool else part is not None for part in parts[1:])
        return (*[slice(None)] * (self.ndim - used), *parts[1:])

    def _whole(self, step: str) -> np.ndarray:
        if self.size > LARGE:
            raise CannotSplit(step)
        self._is_shared = True
        return _read_only(self.recipe.values())

    def _become(self, value: Any) -> None:
        if self._is_shared or not isinstance(value, Lazy) or value.shape != self.shape:
            raise CannotSplit("a change in place to an array that has views")
        self.recipe = (value if value.dtype == self.dtype else value.astype(self.dtype, casting="same_kind")).recipe


def as_lazy(values: Lazy | np.ndarray) -> Lazy:
    if isinstance(values, Lazy):
        return values
    return Lazy(Recipe(values.shape, values.dtype, lambda box, _: lambda: values[index_of(box)], values.ndim))


def _by_rows(
    step: Callable[..., Any], operands: Sequence[Any], axes: int | None = None, aligned: Sequence[int] | None = None
) -> Any:
    """A step that works apart at each position on the first few `axes`, or on all of them.

    The `aligned` operands have those axes too, and the others are taken whole. By default they all broadcast.
    """
    rank, broadcasts = max(map(np.ndim, operands)), aligned is None
    aligned = [at for at, each in enumerate(operands) if np.ndim(each) == rank] if aligned is None else aligned
    length = max(len(operands[at]) for at in aligned)
    recipes = {
        at: as_lazy(each if isinstance(each, Lazy) else np.asanyarray(each).copy()).recipe
        for at, each in enumerate(operands)
        if at in aligned and len(each) == length
    }
    fixed = {at: _fixed(each) for at, each in enumerate(operands) if at not in recipes}
    # Those that may have later axes to cut, and the axis of the result that each starts at.
    spread = {
        at: rank - np.ndim(each) if broadcasts else 0
        for at, each in fixed.items()
        if np.ndim(each) and (broadcasts or at in aligned)
    }

    def on(given: dict[int, Any]) -> Any:
        return step(*(value for _, value in sorted((fixed | given).items())))

    # On no rows at all, NumPy itself gives the type and the other axes, and refuses what it would refuse.
    empty = {at: _read_only(np.empty((0, *recipe.shape[1:]), recipe.dtype)) for at, recipe in recipes.items()}
    try:
        trial = on(empty)
    except ValueError as error:  # also from a step that writes to an operand, or that needs some rows
        raise CannotSplit(str(error)) from None
    if not isinstance(trial, np.ndarray) or trial.shape[:1] != (0,) or 0 in trial.shape[1:]:
        raise CannotSplit("a step that moves the first axis")
    if viewed := [at for at, each in empty.items() if each is trial or each is trial.base]:
        as_lazy(operands[viewed[0]])._is_shared = True

    def prepare(box: Box, started: Started) -> Piece:
        pieces = {at: recipe.start(_broadcast(box, recipe.shape), started) for at, recipe in recipes.items()}
        cut = {
            at: np.asanyarray(fixed[at])[index_of(_broadcast(box[axis:], np.shape(fixed[at])))]
            for at, axis in spread.items()
        }
        return lambda: on(cut | {at: piece() for at, piece in pieces.items()})

    earlier, shape = list(recipes.values()), (length, *trial.shape[1:])
    axes = min(axes or trial.ndim, trial.ndim, *(each.axes for each in earlier))
    return Lazy(Recipe.following(earlier, shape, trial.dtype, prepare, axes), bool(viewed))


def _broadcast(box: Box, shape: Sequence[int]) -> Box:
    return tuple(bounds if length > 1 else (0, 1) for bounds, length in zip(box, shape, strict=False))


def _kept(later_parts: Sequence[Any]) -> int:
    """How many of the first axes an index leaves as they are."""
    return 1 + len(list(takewhile(lambda part: isinstance(part, slice) and part == slice(None), later_parts)))


def _fixed(value: Any) -> Any:
    """An operand that every piece takes whole, as it is now."""
    if isinstance(value, Lazy):
        return value._whole("a large operand that every row needs")
    return value.copy() if isinstance(value, np.ndarray | list) else value


def _on_whole(function: Callable[..., Any], arguments: Any, options: dict[str, Any], step: str) -> Any:
    def whole(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(whole, value))
        return value._whole(step) if isinstance(value, Lazy) else value

    return function(*whole(arguments), **{name: whole(value) for name, value in options.items()})


def _sliced(recipe: Recipe, axis: int, kept: range) -> Recipe:
    if len(kept) == recipe.shape[axis]:
        return recipe

    def prepare(box: Box, started: Started) -> Piece:
        index = slice(kept.start, kept.stop, kept.step)
        if axis < len(box):
            start, stop = box[axis]
            box, index = (
                (*box[:axis], (kept[start], kept[stop - 1] + 1), *box[axis + 1 :]),
                slice(None, None, kept.step),
            )
        piece = recipe.start(box, started)
        return lambda: piece()[*[slice(None)] * axis, index]

    shape, growth = (*recipe.shape[:axis], len(kept), *recipe.shape[axis + 1 :]), recipe.growth * kept.step
    return replace(recipe, shape=shape, prepare=prepare, growth=growth, depth=recipe.depth + 1, permuted=None)


def _reshaped(_: Any, x: Lazy, shape: Any = -1, order: str = "C") -> Any:
    recipe, shape = x.recipe, _hollow(x.shape).reshape(shape).shape
    if order != "C" or not shape:
        return NotImplemented
    x._is_shared, axes = True, len(next(recipe.boxes()))
    if shape == x.shape:
        return Lazy(recipe, is_shared=True)
    row = math.prod(recipe.shape[axes:])

    def prepare(box: Box, started: Started) -> Piece:
        start, wanted = first_of(box, shape), shape_of(box, shape)
        stop = start + math.prod(wanted)
        pieces = [recipe.start(each, started) for each in covering(start // row, -(-stop // row), recipe.shape[:axes])]

        def joined() -> np.ndarray:
            parts = [piece().reshape(-1) for piece in pieces]
            return (np.concatenate(parts) if parts[1:] else parts[0])[start % row :][: stop - start].reshape(wanted)

        return joined

    return Lazy(Recipe.following([recipe], shape, x.dtype, prepare, len(shape)), is_shared=True)


def _permuted(function: Any, x: Lazy, *arguments: Any, **options: Any) -> Any:
    order = function(_hollow(tuple(range(x.ndim))), *arguments, **options).shape
    x._is_shared = True
    if unmoved := next((axis for axis in range(x.ndim) if order[axis] != axis), x.ndim):
        return _by_rows(lambda piece: piece.transpose(order), [x], unmoved)
    return Lazy(x.recipe.permuted(order), is_shared=True) if x.recipe.permuted else NotImplemented


def _product(a: Any, b: Any) -> Any:
    if np.ndim(b) > 2:
        return _by_rows(np.matmul, [a, b], max(np.ndim(a), np.ndim(b)) - 2)
    if np.ndim(a) > 1 and isinstance(a, Lazy):
        return _by_rows(np.matmul, [a, b], a.ndim - 1, [0])
    if np.shape(a) == np.shape(b) and np.ndim(a) == 1:
        return np.sum(a * b).astype(np.result_type(a, b))
    return _on_whole(np.matmul, (a, b), {}, "a product that sums over the first axis")


def _einsum(function: Any, subscripts: Any, *operands: Any, **options: Any) -> Any:
    inputs, _, output = str(subscripts).replace(" ", "").partition("->")
    terms, row = inputs.split(","), output[:1]
    if not row.isalpha() or any(row in term[1:] for term in terms):
        return NotImplemented
    aligned = [at for at, term in enumerate(terms) if term.startswith(row)]
    return _by_rows(partial(function, subscripts, **options), operands, 1, aligned)


def _elementwise(function: Any, *operands: Any, **options: Any) -> Any:
    if "shape" in options or any(map(np.ndim, options.values())) or (function is np.where and len(operands) == 1):
        return NotImplemented
    return _by_rows(partial(function, **options), operands)


def _joined(function: Any, arrays: Any, axis: int | None = 0) -> Any:
    if axis is None or not (before := axis % (np.ndim(arrays[0]) + (function is np.stack))):
        return NotImplemented
    return _by_rows(lambda *pieces: function(pieces, axis), arrays, before)


def _along_axis(function: Any, *arguments: Any, **options: Any) -> Any:
    signature = inspect.signature(function)
    given = signature.bind(*arguments, **options).arguments
    x, axis = given.pop(next(iter(given))), given.get("axis", signature.parameters["axis"].default)
    if "out" in given or "overwrite_input" in given:
        return NotImplemented
    rank = np.ndim(x) + (np.size(axis) if function is np.expand_dims else 0)
    if 0 not in (axes := normalize_axis_tuple(range(rank) if axis is None else axis, rank)):
        if function is np.take_along_axis:
            return _by_rows(partial(function, axis=axis), [x, given["indices"]], min(axes))
        return _by_rows(partial(function, **{name: _fixed(value) for name, value in given.items()}), [x], min(axes))
    if not isinstance(x, Lazy) or x.size <= LARGE or given.keys() - {"axis", "keepdims", "ddof"}:
        return NotImplemented
    if x.dtype.kind not in "biu" and x.dtype not in (np.float64, np.complex128):  # the order of a sum would show
        return NotImplemented
    if function is np.cumsum:
        return _scanned(x.reshape(-1) if axis is None else x)
    if (total := _over_rows(function, x, axes, given.get("ddof", 0))) is NotImplemented:
        return NotImplemented
    return total if given.get("keepdims") else total.squeeze(axes)[()]


def _over_rows(function: Any, x: Lazy, axes: tuple[int, ...], ddof: int) -> Any:
    """A reduction over the first axis and perhaps others, done now. Its result keeps those axes."""
    count = math.prod(x.shape[axis] for axis in axes)
    if function in _COMBINED:
        boxes = x.recipe.boxes(axes=min(set(range(x.ndim + 1)) - set(axes)))
        parts = x.recipe.pieces(lambda piece: np.asarray(function(piece, axis=axes, keepdims=True)), boxes)
        return reduce(_COMBINED[function], parts)
    if function is np.mean:
        return np.sum(x * 1.0, axes, keepdims=True) / count
    if function in (np.var, np.std):
        variance = np.sum(abs(x - np.mean(x, axes, keepdims=True)) ** 2, axes, keepdims=True) / (count - ddof)
        return variance if function is np.var else np.sqrt(variance)
    return (
        np.sqrt(np.sum(abs(x * 1.0) ** 2, axes, keepdims=True))
        if function in _NORMS and len(axes) == 1
        else NotImplemented
    )


def _scanned(x: Lazy) -> Any:
    """A running sum down the rows. One pass now finds what each stretch of them starts from."""
    recipe, rows = x.recipe, next(x.recipe.boxes(axes=1))[0][1]
    if rows < _MOST_SINGLE_ROWS:  # the totals would be large themselves
        return NotImplemented
    totals = np.cumsum(list(recipe.pieces(lambda piece: np.asarray(piece).sum(axis=0), recipe.boxes(axes=1))), axis=0)

    def prepare(box: Box, started: Started) -> Piece:
        ((start, stop),) = box
        stretch, skipped = divmod(start, rows)
        piece = recipe.start(((start - skipped, stop),), started)
        return lambda: np.cumsum(piece(), axis=0)[skipped:] + (totals[stretch - 1] if stretch else 0)

    return Lazy(Recipe.following([recipe], x.shape, totals.dtype, prepare, 1))


def _counted(function: Any, x: Any, weights: Any = None, minlength: int = 0) -> Any:
    if weights is not None or x.ndim != 1 or np.min(x) < 0:
        return NotImplemented
    count = partial(function, minlength=max(minlength, np.max(x) + 1))
    return reduce(np.add, x.recipe.pieces(count, x.recipe.boxes()))


def _hollow(shape: tuple[int, ...]) -> np.ndarray:
    """An array of this shape that takes no memory."""
    return np.broadcast_to(np.int8(0), shape)


def _read_only(values: np.ndarray) -> np.ndarray:
    """A change to it would not reach the array that it came from."""
    values.flags.writeable = False
    return values


def _is_basic(parts: Sequence[Any]) -> bool:
    return all(part is None or part is ... or isinstance(part, slice | int | np.integer) for part in parts)


def _counts_up(index: Any, length: int) -> bool:
    is_list = isinstance(index, np.ndarray) and index.shape == (length,) and index.dtype.kind in "iu"
    return is_list and np.array_equal(index, np.arange(length))


def _each(names: str, rule: Callable[..., Any]) -> dict[Any, Callable[..., Any]]:
    return {getattr(np, name): rule for name in names.split()}


_NORMS = (np.linalg.norm, np.linalg.vector_norm)
_COMBINED: dict[Any, Callable[[Any, Any], Any]] = {
    np.sum: np.add, np.count_nonzero: np.add, np.prod: np.multiply, np.any: np.logical_or, np.all: np.logical_and,
    np.max: np.maximum, np.amax: np.maximum, np.min: np.minimum, np.amin: np.minimum,
}  # fmt: skip
_RULES: dict[Any, Callable[..., Any]] = {
    **_each(
        "shape ndim size iscomplexobj",
        lambda function, x, *rest: function(np.broadcast_to(np.zeros((), x.dtype), x.shape), *rest),
    ),
    **_each("where clip round real imag angle nan_to_num isclose copy", _elementwise),
    **_each("zeros_like ones_like empty_like full_like", _elementwise),
    **_each("sum prod mean var std median min amin max amax argmin argmax any all count_nonzero", _along_axis),
    **_each("cumsum cumprod sort argsort flip roll diff repeat take take_along_axis expand_dims squeeze", _along_axis),
    **dict.fromkeys(_NORMS, _along_axis),
    **_each("concatenate stack", _joined),
    **_each("transpose swapaxes moveaxis", _permuted),
    **_each(
        "tril triu",
        lambda function, x, k=0: _by_rows(partial(function, k=k), [x], x.ndim - 2) if x.ndim > 2 else NotImplemented,
    ),
    np.reshape: _reshaped,
    np.ravel: lambda function, x, order="C": _reshaped(function, x, -1, order),
    np.result_type: lambda function, *each: function(*(x.dtype if isinstance(x, Lazy) else x for x in each)),
    np.dot: lambda _, a, b: _product(a, b) if {np.ndim(a), np.ndim(b)} <= {1, 2} else NotImplemented,
    np.einsum: _einsum,
    np.bincount: _counted,
}
# Methods that do what NumPy's function of the same name does. `sort` and `copy` do not.
_METHODS = frozenset({function.__name__ for function in _RULES} - {"sort", "copy"} | {"conj", "conjugate"})
