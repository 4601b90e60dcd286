"""The NumPy flavour of the expressions, for `verify.expect`: listed functions, each priced before it runs."""

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from pipeline.config.expressions import FUNCTIONS, OPERATORS, Interpreter, Refused, names_in, parse, plain
from pipeline.errors import ConfigError, suggestion

# An intermediate may have this many elements, or this many times the largest tensor's if that is more.
MAX_ELEMENTS = 2**27
MAX_GROWTH = 4
# Multiply-adds in one product. Only @ and dot on floats reach BLAS.
MAX_FAST_WORK = 2**38
MAX_SLOW_WORK = 2**33

_WAY_OUT = "Use verify.function, which has no limits."
_MODULES = ("np", "numpy")
_ATTRIBUTES = ("T", "mT", "real", "imag", "shape", "size", "ndim")
_KEYWORDS = (
    "axis", "axes", "keepdims", "k", "offset", "shift", "ddof", "ord", "minlength", "weights", "mode", "side",
    "constant_values", "dtype", "stable",
)  # fmt: skip
_TYPES = {
    name: np.dtype(name)
    for name in (
        "float16",
        "float32",
        "float64",
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
} | {"bfloat16": np.dtype(ml_dtypes.bfloat16), "float": np.dtype(float), "int": np.dtype(int), "bool": np.dtype(bool)}
_VALUES = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan, "newaxis": None, **_TYPES}


@dataclass(frozen=True)
class Price:
    elements: int
    work: int = 0
    is_fast: bool = False


def _broadcast(*arrays: Any, **_: Any) -> Price:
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


def _taken(array: Any, indices: Any, axis: int | None = None) -> Price:
    return Price(np.size(indices) * (np.size(array) // max(np.size(array, axis), 1)))


def _taken_along(array: Any, indices: Any, axis: int = -1) -> Price:
    shape = list(np.shape(array))
    shape[axis] = 1
    return Price(math.prod(np.broadcast_shapes(shape, np.shape(indices))))


def _product(a: Any, b: Any) -> Price:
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
    return np.linalg.vector_norm(array, ord=2 if ord is None else ord, axis=axis, keepdims=keepdims)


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
        "isinf isfinite logical_not bitwise_count zeros_like ones_like ravel array asarray",
        _unary,
    ),
    **_from_numpy(
        _broadcast,
        "add subtract multiply divide power maximum minimum fmax fmin mod fmod hypot arctan2 copysign logaddexp "
        "logical_and logical_or logical_xor",
        _binary,
    ),
    **_from_numpy(_broadcast, "where clip full_like"),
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
    "roll": (np.roll, lambda x, shift, axis=None: Price(np.size(x), np.size(shift) * 2**10)),
    "diff": (lambda x, axis=-1: np.diff(x, axis=axis), _no_growth),
    "astype": (lambda x, dtype: np.asarray(x).astype(_TYPES.get(dtype, dtype)), _no_growth),
    "norm": (_norm, _no_growth),
    "erf": (_unary(np.vectorize(math.erf, otypes=[float])), _no_growth),
    "erfc": (_unary(np.vectorize(math.erfc, otypes=[float])), _no_growth),
    "rsqrt": (lambda x: 1 / np.sqrt(x), _no_growth),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), _no_growth),
    "arange": (np.arange, _range),
    "pad": (np.pad, _padded),
    "tile": (np.tile, lambda x, counts: Price(np.size(x) * _count(counts))),
    "repeat": (np.repeat, _repeated),
    "broadcast_to": (np.broadcast_to, lambda _, shape: Price(_count(shape))),
    "take": (np.take, _taken),
    "take_along_axis": (np.take_along_axis, _taken_along),
    "searchsorted": (np.searchsorted, lambda _, values, side="left": Price(np.size(values))),
    "bincount": (np.bincount, lambda x, weights=None, minlength=0: Price(max(int(np.max(x, initial=0)), minlength))),
    "outer": (np.outer, lambda a, b: Price(np.size(a) * np.size(b))),
    "matmul": (np.matmul, _product),
    "dot": (np.matmul, _product),
    "einsum": (np.einsum, _einsum),
}
_TAKES_TEXT = ("einsum", "pad", "convolve", "correlate", "searchsorted", "astype")
_PACKS_ARGUMENTS = ("reshape", "transpose")  # x.reshape(a, b) is reshape(x, (a, b))
_ALIASES = {"flatten": "ravel", "conjugate": "conj", "pow": "power", "amax": "max", "amin": "min", "copy": "array"}


class ArrayInterpreter(Interpreter):
    def __init__(self, names: Mapping[str, Any]) -> None:
        super().__init__(names)
        self.max_elements = max(MAX_ELEMENTS, MAX_GROWTH * max(map(np.size, names.values()), default=0))

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Attribute(ast.Name(module), name) if module in _MODULES and module not in self.names:
                if name not in _VALUES:
                    raise Refused(f"there is no value `{module}.{name}`. {suggestion(name, _VALUES)}")
                return _VALUES[name]
            case ast.Attribute(owner, name):
                return getattr(np.asarray(self._operand(owner)), name)
            case ast.Subscript(owner, index):
                return self._index(self._operand(owner), self._operand(index))
            case ast.Slice(start, stop, step):
                return slice(*(part and self._operand(part) for part in (start, stop, step)))
            case ast.Tuple() | ast.List():
                items = plain(super().value(node))
                self._afford(Price(_elements(items)))
                return items
        return super().value(node)

    def name(self, name: str) -> Any:
        return _VALUES[name] if name in _VALUES and name not in self.names else super().name(name)

    def arithmetic(self, op: type, left: Any, right: Any) -> Any:
        if not any(isinstance(operand, np.ndarray | np.generic) for operand in (left, right)):
            return super().arithmetic(op, left, right)
        left, right = _numeric(plain(left)), _numeric(plain(right))
        self._afford((_product if op is ast.MatMult else _broadcast)(left, right))
        return OPERATORS[op](left, right)

    def compare(self, op: type, left: Any, right: Any) -> Any:
        self._afford(_broadcast(left, right))
        return super().compare(op, plain(left), plain(right))

    def call(self, node: ast.Call) -> Any:
        name, owner = _callee(node)
        is_bare = isinstance(node.func, ast.Name)
        if name not in ARRAY_FUNCTIONS:
            return super().call(node)
        arguments = [self._operand(argument) for argument in node.args]
        keywords = {str(keyword.arg): self._operand(keyword.value) for keyword in node.keywords}
        if owner:
            packs = name in _PACKS_ARGUMENTS and len(arguments) > 1
            arguments = [self._operand(owner), *([tuple(arguments)] if packs else arguments)]
        elif is_bare and name in ("min", "max") and len(arguments) == 2:
            name += "imum"  # max(x, 0) as in C; np.max(x, 0) keeps NumPy's meaning
        if name == "dot" and max(map(np.ndim, arguments), default=0) > 2:
            raise Refused("dot takes vectors and matrices. Use @ or einsum for more axes.")
        for position, value in (*enumerate(arguments), *keywords.items()):
            if not (isinstance(value, str) and name in _TAKES_TEXT and position != "dtype"):
                _numeric(value)
            elif name == "astype" and value not in _TYPES:
                raise Refused(f"`{value}` is not a listed type. {suggestion(value, _TYPES)}")

        function, price = ARRAY_FUNCTIONS[name]
        try:
            self._afford(price(*arguments, **keywords))
            return function(*arguments, **keywords)
        except TypeError as error:
            cause = str(error).rpartition(">() ")[2]
            raise Refused(f"{name} cannot take these arguments: {cause}.") from None

    def _operand(self, node: ast.expr) -> Any:
        return plain(self.value(node))

    def _index(self, array: Any, index: Any) -> Any:
        if isinstance(array, np.ndarray):
            parts = index if isinstance(index, tuple) else (index,)
            gathers = [np.asarray(part) for part in parts if isinstance(part, np.ndarray | tuple)]
            if gathers := [gather for gather in gathers if gather.dtype != bool]:
                is_gather = [isinstance(part, np.ndarray | tuple) and np.asarray(part).dtype != bool for part in parts]
                one = array[tuple(0 if flag else part for flag, part in zip(is_gather, parts, strict=True))]
                self._afford(Price(_broadcast(*gathers).elements * np.size(one)))
        return array[index]

    def _afford(self, price: Price) -> None:
        if price.elements > self.max_elements:
            raise Refused(f"it makes {price.elements:,} elements, past the limit of {self.max_elements:,}. {_WAY_OUT}")
        if price.work > (limit := MAX_FAST_WORK if price.is_fast else MAX_SLOW_WORK):
            raise Refused(f"it takes {price.work:,} multiply-adds, past the limit of {limit:,}. {_WAY_OUT}")


def evaluate_array(expr: Any, names: Mapping[str, Any], key: str) -> Any:
    if not isinstance(expr, str):
        return expr
    array_names_in(expr, key)
    with np.errstate(all="ignore"):
        return ArrayInterpreter(names).run(expr, key)


def array_names_in(expr: Any, key: str) -> frozenset[str]:
    """The names that it reads, once every function, keyword and attribute in it is known to be listed."""
    if not isinstance(expr, str):
        return frozenset()
    nodes = list(ast.walk(parse(expr, key)))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = {part for call in calls for part in ([call.func] if _callee(call)[1] else ast.walk(call.func))}
    listed: list[tuple[str, str, Any]] = [("function", _callee(call)[0], ARRAY_FUNCTIONS | FUNCTIONS) for call in calls]
    listed += [("keyword", str(node.arg), _KEYWORDS) for node in nodes if isinstance(node, ast.keyword)]
    listed += [
        ("attribute", node.attr, _VALUES if ast.unparse(node.value) in _MODULES else _ATTRIBUTES)
        for node in nodes
        if isinstance(node, ast.Attribute) and node not in called
    ]
    for kind, name, choices in listed:
        if name not in choices:
            raise ConfigError(f"{key}: `{name}` is not a listed {kind}. {suggestion(name, choices)} {_WAY_OUT}")
    return names_in(expr, key) - set(_MODULES)


def is_builtin_value(name: str) -> bool:
    return name in _VALUES


def _callee(call: ast.Call) -> tuple[str, ast.expr | None]:
    """The function's name, and its first argument if it is called as a method."""
    name, owner = ast.unparse(call.func), None
    if isinstance(call.func, ast.Attribute):
        name = call.func.attr
        if ast.unparse(call.func.value).removesuffix(".linalg") not in _MODULES:
            owner = call.func.value
    return _ALIASES.get(name, name), owner


def _elements(value: Any) -> int:
    return sum(map(_elements, value)) if isinstance(value, tuple) else np.size(value)


def _numeric(value: Any) -> Any:
    """Keeps text and Python's unbounded integers out of arrays, where they would escape the prices."""
    if isinstance(value, tuple):
        return tuple(map(_numeric, value))
    if isinstance(value, str | bytes | slice | type(...)):
        raise Refused(f"{value!r} is not a number. Give a number or an array.")
    if isinstance(value, int) and value.bit_length() > 64:
        raise Refused(f"{value} does not fit in 64 bits. Write it as a float.")
    return value
