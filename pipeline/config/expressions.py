"""The expressions of a config: a listed part of Python's syntax, interpreted here and never given to `eval`."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

from pipeline.config.type_names import BITS, type_named
from pipeline.errors import ConfigError, suggestion

MAX_LENGTH = 1000
MAX_DEPTH = 64
MAX_BITS = 256

# Python reserves these words, but `in` and `lambda` are everyday names for a tensor and a scalar.
_RESERVED = re.compile(r"\b(in|lambda)\b")
_SIZEOF = re.compile(r"\bsizeof ?\(([\w :]+)\)")
_ESCAPE = "_reserved_"
_CONSTANTS = {"true": True, "false": False, "null": None, "nullptr": None, "pi": math.pi, "inf": math.inf}
_SYNTAX = (
    ast.Constant, ast.Name, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.keyword,
    ast.Tuple, ast.List, ast.Attribute, ast.Subscript, ast.Slice,
    ast.Load, ast.operator, ast.unaryop, ast.boolop, ast.cmpop,
)  # fmt: skip


class Refused(Exception):
    """Why an expression has no value; the caller adds the key and the text."""


@dataclass(frozen=True)
class Address:
    """A tensor's name in an argument. As in C, adding a number moves it by that many elements."""

    tensor: str
    offset: int = 0


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int | Fraction) and isinstance(exponent, int):
        _check_bits((_bits(base) - 1) * abs(exponent))
        return Fraction(base) ** exponent
    return float(base) ** float(exponent) if not isinstance(base, complex) else base**exponent


def _shift_left(value: int, places: int) -> int:
    _check_bits(places)
    return value << places


def _divide(a: Any, b: Any) -> Any:
    return Fraction(a, b) if isinstance(a, int) and isinstance(b, int) and b else a / b


def _ceil_div(a: Any, b: Any) -> int:
    return int(-(-a // b))


def _sizeof(type_name: Any) -> Fraction:
    if not (found := type_named(str(type_name))):
        raise Refused(f"sizeof takes an element type, or a name that holds one, and {type_name!r} is none.")
    return Fraction(BITS[found], 8)


def _bits(value: int | Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _check_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise Refused(f"a number in it passes the limit of {MAX_BITS} bits. Use smaller numbers.")


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items, ast.NotIn: lambda item, items: item not in items,
}  # fmt: skip
_EXACT_OPERATORS = OPERATORS | {ast.Div: _divide, ast.Pow: _power, ast.LShift: _shift_left}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ceil_div": _ceil_div,
    "round_up": lambda a, b: _ceil_div(a, b) * b,
    "round_down": lambda a, b: a // b * b,
    "next_pow2": lambda a: 1 << (max(math.ceil(a), 1) - 1).bit_length(),
    "min": min, "max": max, "abs": abs, "floor": math.floor, "ceil": math.ceil, "int": math.trunc,
    "gcd": math.gcd, "lcm": math.lcm, "sqrt": math.sqrt, "exp": math.exp, "log": math.log, "log2": math.log2,
    "sizeof": _sizeof,
}  # fmt: skip


class Interpreter:
    """Gives values to expressions over numbers. Whole numbers and their quotients stay exact."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = names

    def run(self, text: str, key: str) -> Any:
        tree = parse(text, key)
        try:
            return plain(self.value(tree))
        except Refused as error:
            raise ConfigError(f"{key}: {_quoted(text)}: {error}") from None
        except ZeroDivisionError:
            raise ConfigError(f"{key}: {_quoted(text)} divides by zero. Check the values of its names.") from None
        except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise ConfigError(f"{key}: {_quoted(text)} cannot be computed: {str(error).strip()}") from None

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self.name(name)
            case ast.Constant(constant):
                return constant
            case ast.BinOp(left, op, right):
                return self.arithmetic(type(op), self.value(left), self.value(right))
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self.value(operand))
            case ast.BoolOp(op, operands):
                for operand in operands:
                    if bool(result := self.value(operand)) == isinstance(op, ast.Or):
                        break
                return result
            case ast.Compare(first, ops, others):
                result, previous = True, self.value(first)
                for comparison, other in zip(ops, others, strict=True):
                    if not result:
                        break
                    result = self.compare(type(comparison), previous, previous := self.value(other))
                return result
            case ast.IfExp(condition, then, otherwise):
                return self.value(then if self.value(condition) else otherwise)
            case ast.Tuple(items) | ast.List(items):
                return tuple(self.value(item) for item in items)
            case ast.Call():
                return self.call(node)
        raise Refused(f"`{ast.unparse(node)}` is not allowed: this key takes no attributes or indices.")

    def name(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        raise Refused(f"there is no `{name}`. {suggestion(name, self.names)}")

    def arithmetic(self, op: type, left: Any, right: Any) -> Any:
        if isinstance(left, Address) and op in (ast.Add, ast.Sub) and _is_whole(right):
            return Address(left.tensor, OPERATORS[op](left.offset, int(right)))
        for operand in (left, right):
            if isinstance(operand, Address):
                raise Refused(f"{operand.tensor} is a tensor. Only `{operand.tensor} + <whole number>` has a meaning.")
            if not isinstance(operand, int | float | complex | Fraction):
                raise Refused(f"{operand!r} is not a number. Arithmetic needs numbers.")
        return _checked(_EXACT_OPERATORS[op](left, right))

    def compare(self, op: type, left: Any, right: Any) -> Any:
        return OPERATORS[op](left, right)

    def call(self, node: ast.Call) -> Any:
        name = ast.unparse(node.func)
        if name not in FUNCTIONS:
            raise Refused(f"there is no function `{name}`. {suggestion(name, FUNCTIONS)}")
        arguments = [self.value(argument) for argument in node.args]
        is_real = all(isinstance(argument, int | float | Fraction) for argument in arguments)
        if node.keywords or not (is_real or name == "sizeof"):
            raise Refused(f"{name} takes only real numbers, by position.")
        try:
            return _checked(FUNCTIONS[name](*arguments))
        except TypeError:
            raise Refused(f"{name} cannot take ({', '.join(map(str, arguments))}). Check its arguments.") from None


def evaluate(expr: Any, names: Mapping[str, Any], key: str) -> Any:
    """The value of a string; anything else is a value already."""
    return Interpreter(names).run(expr, key) if isinstance(expr, str) else expr


def number(expr: Any, names: Mapping[str, Any], key: str) -> int | float:
    value = evaluate(expr, names, key)
    if not isinstance(value, int | float):
        raise ConfigError(f"{key}: {_shown(expr, value)} is not a number. Give a number or an expression.")
    return value


def whole_number(expr: Any, names: Mapping[str, Any], key: str) -> int:
    value = number(expr, names, key)
    if not _is_whole(value):
        raise ConfigError(
            f"{key}: {_shown(expr, value)} is not a whole number. To round a quotient, use ceil_div(a, b) or a // b."
        )
    return int(value)


def whole_numbers(exprs: Any, names: Mapping[str, Any], key: str) -> tuple[int, ...]:
    """From one expression or a list of them."""
    items = rejoin(exprs) if isinstance(exprs, list | tuple) else [exprs]
    if len(items) == 1 and isinstance(items[0], str) and isinstance(parse(items[0], key), ast.Tuple | ast.List):
        items = evaluate(items[0], names, key)
    return tuple(whole_number(item, names, key) for item in items)


def names_in(expr: Any, key: str) -> frozenset[str]:
    """The names that it reads, leaving out functions and constants such as `true`."""
    return _names(parse(expr, key)) if isinstance(expr, str) else frozenset()


def rejoin(items: Sequence[Any]) -> list[Any]:
    """Undoes YAML's split of an unquoted `[ceil_div(n, B), 1]` at the inner comma."""
    joined: list[Any] = []
    for item in items:
        if joined and isinstance(last := joined[-1], str) and last.count("(") > last.count(")"):
            joined[-1] = f"{last}, {item}"
        else:
            joined.append(item)
    return joined


def parse(text: str, key: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ConfigError(f"{key}: {len(text)} characters is past the limit of {MAX_LENGTH}. Shorten the expression.")
    try:
        return _parse(text)
    except Refused as error:
        raise ConfigError(f"{key}: {_quoted(text)}: {error}") from None


def plain(value: Any) -> Any:
    """Fractions stay inside the interpreter."""
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return float(value) if isinstance(value, Fraction) else value


@lru_cache(maxsize=4096)
def _parse(text: str) -> ast.expr:
    # A type's name is no variable, and may be several words.
    line = _SIZEOF.sub(lambda call: f"sizeof({call[1]!r})" if type_named(call[1]) else call[0], " ".join(text.split()))
    try:
        tree = ast.parse(line, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        try:
            tree = ast.parse(_RESERVED.sub(_ESCAPE + r"\1", line), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise Refused(f"this is not an expression. {_syntax_hint(line)}") from None
    _check(tree, 1)
    return tree


def _syntax_hint(line: str) -> str:
    if line.count("(") != line.count(")") or line.count("[") != line.count("]"):
        return 'Its brackets do not match. Inside [...] or {...}, YAML splits at commas: quote it, as "ceil_div(n, B)".'
    if re.search(r"&&|\|\||\?|!(?!=)", line):
        return "Write `and`, `or`, `not` and `a if condition else b`, as in Python."
    return "Write it as in Python, such as `ceil_div(n, 2 * BLOCK)`."


def _check(node: ast.AST, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Refused(f"it nests past the limit of {MAX_DEPTH} operations. Simplify it.")
    if not isinstance(node, _SYNTAX):
        raise Refused(f"{type(node).__name__} syntax is not allowed. Use operators and the listed functions.")
    if isinstance(node, ast.Name):
        node.id = node.id.removeprefix(_ESCAPE)
    if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
        raise Refused(f"the attribute `{node.attr}` is not allowed. Use operators and the listed functions.")
    if isinstance(node, ast.Constant):
        _checked(node.value)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor) and isinstance(node.left, ast.Constant):
        raise Refused(f"^ is exclusive or. For a power, write {ast.unparse(node.left)}**{ast.unparse(node.right)}.")
    for child in ast.iter_child_nodes(node):
        _check(child, depth + 1)


@lru_cache(maxsize=4096)
def _names(tree: ast.expr) -> frozenset[str]:
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called}
    return frozenset(read - _CONSTANTS.keys())


def _checked(value: Any) -> Any:
    if isinstance(value, int | Fraction):
        _check_bits(_bits(value))
        return value.numerator if isinstance(value, Fraction) and value.denominator == 1 else value
    return value


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and value.is_integer())


def _quoted(text: str) -> str:
    return f"`{text}`" if len(text) <= 120 else f"`{text[:117]}...`"


def _shown(expr: Any, value: Any) -> str:
    return f"{_quoted(expr)}, which is {value!r}," if isinstance(expr, str) else repr(value)
