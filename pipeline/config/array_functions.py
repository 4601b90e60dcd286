"""The NumPy functions that `verify.expect` may call, each with what a call would cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from pipeline.config.expressions import Refused

TYPES = {
    name: np.dtype(name)
    for name in (
        "float16",
        "float32",
        "float64",
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
} | {"bfloat16": np.dtype(ml_dtypes.bfloat16), "float": np.dtype(float), "int": np.dtype(int), "bool": np.dtype(bool)}


@dataclass(frozen=True)
class Price:
    elements: int
    work: int = 0
    is_fast: bool = False


def is_array(value: Any) -> bool:
    """NumPy's, or one that stands in for a large tensor."""
    return hasattr(value, "__array_function__") or isinstance(value, np.generic)


def as_array(value: Any) -> Any:
    return value if is_array(value) and not isinstance(value, np.ndarray) else np.asarray(value)


def broadcast_price(*arrays: Any, **_: Any) -> Price:
    return Price(math.prod(np.broadcast_shapes(*map(np.shape, arrays))))


def _no_growth(array: Any, *_: Any, **__: Any) -> Price:
    return Price(np.size(array))


def _joined(arrays: Any, *_: Any, **__: Any) -> Price:
    return Price(sum(map(np.size, arrays)) if isinstance(arrays, tuple) else np.size(arrays))


def _count(shape: Any) -> int:
    return math.prod(abs(int(size)) for size in shape) if isinstance(shape, tuple) else abs(int(shape))


def _shaped(shape: Any, *_: Any, **__: Any) -> Price:
    return Price(_count(shape))


def _square(rows: int, columns: int | None = None, *_: Any, **__: Any) -> Price:
    return Price(_count((rows, rows if columns is None else columns)))


def _triangle(array: Any, k: int = 0) -> Price:
    return _square(np.size(array) + abs(k)) if np.ndim(array) == 1 else _no_growth(array)


def _range(start: float, stop: float | None = None, step: float = 1, **_: Any) -> Price:
    return Price(math.ceil(abs((start if stop is None else stop - start) / step)))


def _padded(array: Any, width: Any, *_: Any, **__: Any) -> Price:
    added = np.broadcast_to(width, (np.ndim(array), 2)).tolist()
    return Price(math.prod(size + sum(pair) for size, pair in zip(np.shape(array), added, strict=True)))


def _repeated(array: Any, counts: Any, axis: int | None = None) -> Price:
    length = np.size(array, axis)
    return Price(int(np.broadcast_to(counts, length).sum(dtype=float)) * (np.size(array) // max(length, 1)))


def _bins(array: Any, weights: Any = None, minlength: int = 0) -> Price:
    return Price(max(int(np.max(array)) if np.size(array) else 0, minlength))


def _taken(array: Any, indices: Any, axis: int | None = None) -> Price:
    return Price(np.size(indices) * (np.size(array) // max(np.size(array, axis), 1)))


def _taken_along(array: Any, indices: Any, axis: int = -1) -> Price:
    shape = list(np.shape(array))
    shape[axis] = 1
    return Price(math.prod(np.broadcast_shapes(shape, np.shape(indices))))


def product_price(a: Any, b: Any) -> Price:
    a_shape, b_shape = np.shape(a) or (1,), np.shape(b) or (1,)
    rows, columns = math.prod(a_shape[-2:-1]), b_shape[-1] if len(b_shape) > 1 else 1
    elements = math.prod(np.broadcast_shapes(a_shape[:-2], b_shape[:-2])) * rows * columns
    return Price(elements, elements * a_shape[-1], np.result_type(a, b).char in "fdFD")


def _einsum(subscripts: str, *operands: Any) -> Price:
    inputs, arrow, output = str(subscripts).replace(" ", "").partition("->")
    if not arrow or "." in inputs:
        raise Refused("einsum needs every axis spelt out. Write it as 'ij,jk->ik'.")
    sizes: dict[str, int] = {}
    for labels, operand in zip(inputs.split(","), operands, strict=False):
        for label, size in zip(labels, np.shape(operand), strict=False):
            sizes[label] = max(size, sizes.get(label, 0))
    return Price(math.prod(sizes.get(label, 1) for label in output), math.prod(sizes.values()))


def _sliding(a: Any, b: Any, *_: Any, **__: Any) -> Price:
    return Price(np.size(a) + np.size(b), np.size(a) * np.size(b))


def _norm(array: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Of vectors only: the matrix norms can cost a singular value decomposition."""
    return np.linalg.vector_norm(array, axis=axis, keepdims=keepdims, **{} if ord is None else {"ord": ord})


def _softmax(x: Any, axis: Any = -1) -> Any:
    terms = np.exp(x - np.max(x, axis, keepdims=True))
    return terms / np.sum(terms, axis, keepdims=True)


def _logsumexp(x: Any, axis: Any = -1, keepdims: bool = False) -> Any:
    largest = np.max(x, axis, keepdims=True)
    shift = np.where(np.isfinite(largest), largest, 0)
    result = shift + np.log(np.sum(np.exp(x - shift), axis, keepdims=True))
    return result if keepdims else np.squeeze(result, axis)


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _by_element(function: Callable[[float], float]) -> Callable[[Any], Any]:
    each = np.frompyfunc(function, 1, 1)
    return lambda x: as_array(each(x)).astype(float)


_erfc = _by_element(math.erfc)


def _unary(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: function(x)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: function(a, b)


def _from_numpy(price: Callable[..., Price], names: str, wrap: Callable[..., Any] = lambda f: f) -> dict[str, Any]:
    return {name: (wrap(getattr(np, name)), price) for name in names.split()}


ARRAY_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Price]]] = {
    **_from_numpy(
        _no_growth,
        "abs absolute fabs negative sign square sqrt cbrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan "
        "arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc rint real imag conj angle isnan "
        "isinf isfinite logical_not bitwise_count zeros_like ones_like ravel",
        _unary,
    ),
    **_from_numpy(
        broadcast_price,
        "add subtract multiply divide power maximum minimum fmax fmin mod fmod hypot arctan2 copysign logaddexp "
        "logical_and logical_or logical_xor",
        _binary,
    ),
    **_from_numpy(broadcast_price, "where clip full_like"),
    **_from_numpy(
        _no_growth,
        "sum prod mean var std median min max argmin argmax any all count_nonzero cumsum cumprod sort argsort round "
        "trace diagonal transpose swapaxes moveaxis reshape squeeze expand_dims flip",
    ),
    **_from_numpy(_joined, "concatenate stack hstack vstack"),
    **_from_numpy(_shaped, "zeros ones full"),
    **_from_numpy(_square, "eye tri"),
    **_from_numpy(_triangle, "tril triu diag"),
    **_from_numpy(_sliding, "convolve correlate"),
    "array": (as_array, _no_growth),
    "asarray": (as_array, _no_growth),
    "roll": (np.roll, lambda x, shift, axis=None: Price(np.size(x), np.size(shift) * 2**10)),
    "diff": (lambda x, axis=-1: np.diff(x, axis=axis), _no_growth),
    "astype": (lambda x, dtype: as_array(x).astype(TYPES.get(dtype, dtype)), _no_growth),
    "norm": (_norm, _no_growth),
    "erf": (_by_element(math.erf), _no_growth),
    "erfc": (_erfc, _no_growth),
    "rsqrt": (lambda x: 1 / np.sqrt(x), _no_growth),
    "sigmoid": (_sigmoid, _no_growth),
    "relu": (lambda x: np.maximum(x, 0), _no_growth),
    "silu": (lambda x: x * _sigmoid(x), _no_growth),
    # Neither GELU is written with 1 + erf or 1 + tanh, which cancel below zero.
    "gelu": (lambda x: x / 2 * _erfc(-x / math.sqrt(2)), _no_growth),
    "gelu_tanh": (lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)), _no_growth),
    "softmax": (_softmax, _no_growth),
    "logsumexp": (_logsumexp, _no_growth),
    "arange": (np.arange, _range),
    "pad": (np.pad, _padded),
    "tile": (np.tile, lambda x, counts: Price(np.size(x) * _count(counts))),
    "repeat": (np.repeat, _repeated),
    "broadcast_to": (np.broadcast_to, lambda _, shape: Price(_count(shape))),
    "take": (np.take, _taken),
    "take_along_axis": (np.take_along_axis, _taken_along),
    "searchsorted": (np.searchsorted, lambda _, values, side="left": Price(np.size(values))),
    "bincount": (np.bincount, _bins),
    "outer": (np.outer, lambda a, b: Price(np.size(a) * np.size(b))),
    "matmul": (np.matmul, product_price),
    "dot": (np.matmul, product_price),
    "einsum": (np.einsum, _einsum),
}
