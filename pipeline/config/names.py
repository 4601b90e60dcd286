"""Named values, each of which may be an expression over those before it."""

from collections.abc import Mapping
from typing import Any

from pipeline.config.expressions import evaluate, names_in
from pipeline.errors import ConfigError

Names = Mapping[str, Any]


def extend(names: Names, values: Names, key: str) -> dict[str, Any]:
    """Adds the values in order, so that each may be an expression over those before it."""
    extended = dict(names)
    for name, value in values.items():
        extended[name] = value_or_text(value, extended, f"{key}.{name}")
    return extended


def value_or_text(value: Any, names: Names, key: str) -> Any:
    """`2 * BM` is a number; `__half`, which is no expression over these names, stays text."""
    if not isinstance(value, str):
        return value
    try:
        result = evaluate(value, names, key) if names_in(value, key) <= names.keys() else value
    except ConfigError:
        return value
    is_choice = isinstance(result, str) and bool(names_in(value, key))  # a bare "text" keeps its quotes, for C++
    return result if isinstance(result, int | float | complex) or is_choice else value
