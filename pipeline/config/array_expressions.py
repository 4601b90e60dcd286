"""The NumPy flavour of the expressions, for `verify.expect`: listed functions, each priced before it runs."""

import ast
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pipeline.config.array_functions import (
    ARRAY_FUNCTIONS,
    TYPES,
    Price,
    as_array,
    broadcast_price,
    is_array,
    product_price,
)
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
_VALUES = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan, "newaxis": None, **TYPES}
_TAKES_TEXT = ("einsum", "pad", "convolve", "correlate", "searchsorted", "astype")
_PACKS_ARGUMENTS = ("reshape", "transpose")  # x.reshape(a, b) is reshape(x, (a, b))
_ALIASES = {"flatten": "ravel", "conjugate": "conj", "pow": "power", "amax": "max", "amin": "min", "copy": "array"}


class ArrayInterpreter(Interpreter):
    def __init__(self, names: Mapping[str, Any], watch: Callable[[Any], Any] | None = None) -> None:
        super().__init__(names)
        self.watch = watch  # may stand something in for the value of each step
        self.max_elements = max(MAX_ELEMENTS, MAX_GROWTH * max(map(np.size, names.values()), default=0))

    def value(self, node: ast.expr) -> Any:
        return self.watch(self._value(node)) if self.watch else self._value(node)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Attribute(ast.Name(module), name) if module in _MODULES and module not in self.names:
                if name not in _VALUES:
                    raise Refused(f"there is no value `{module}.{name}`. {suggestion(name, _VALUES)}")
                return _VALUES[name]
            case ast.Attribute(owner, name):
                return getattr(as_array(self._operand(owner)), name)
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
        if not any(is_array(operand) for operand in (left, right)):
            return super().arithmetic(op, left, right)
        left, right = _numeric(plain(left)), _numeric(plain(right))
        self._afford((product_price if op is ast.MatMult else broadcast_price)(left, right))
        return OPERATORS[op](left, right)

    def compare(self, op: type, left: Any, right: Any) -> Any:
        self._afford(broadcast_price(left, right))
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
            elif name == "astype" and value not in TYPES:
                raise Refused(f"`{value}` is not a listed type. {suggestion(value, TYPES)}")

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
                self._afford(Price(broadcast_price(*gathers).elements * np.size(one)))
        return array[index]

    def _afford(self, price: Price) -> None:
        if price.elements > self.max_elements:
            raise Refused(f"it makes {price.elements:,} elements, past the limit of {self.max_elements:,}. {_WAY_OUT}")
        if price.work > (limit := MAX_FAST_WORK if price.is_fast else MAX_SLOW_WORK):
            raise Refused(f"it takes {price.work:,} multiply-adds, past the limit of {limit:,}. {_WAY_OUT}")


def evaluate_array(expr: Any, names: Mapping[str, Any], key: str, watch: Callable[[Any], Any] | None = None) -> Any:
    if not isinstance(expr, str):
        return expr
    array_names_in(expr, key)
    with np.errstate(all="ignore"):
        return ArrayInterpreter(names, watch).run(expr, key)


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
