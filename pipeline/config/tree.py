"""A config as plain nested data. No function here changes its argument, so trees can share their parts."""

from collections.abc import Callable, Iterator
from typing import Any

from pipeline.errors import ConfigError, suggestion

Tree = dict[str, Any]

ABSENT: Any = object()


def merge(lower: Any, upper: Any) -> Any:
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: merge(lower.get(key), value) for key, value in upper.items()}


def select(node: Any, key: str) -> Any:
    for part in key.split("."):
        if isinstance(node, list) and part.isdecimal() and int(part) < len(node):
            node = node[int(part)]
        elif isinstance(node, dict) and part in node:
            node = node[part]
        else:
            return ABSENT
    return node


def assign(tree: Tree, key: str, value: Any) -> Tree:
    """As in Hydra, a mapping is merged into the one that is there. ABSENT removes the key."""

    def assigned(node: Any, parts: list[str]) -> Any:
        if not parts:
            return merge(node, value)
        part, *rest = parts
        if isinstance(node, list):
            if not part.isdecimal() or int(part) >= len(node):
                raise ConfigError(f"{key}: {part} is not a position in this list of {len(node)}, counted from 0.")
            item = assigned(node[int(part)], rest)
            return [*node[: int(part)], *([] if item is ABSENT else [item]), *node[int(part) + 1 :]]
        node = dict(node) if isinstance(node, dict) else {}
        node[part] = assigned(node.get(part), rest)
        if node[part] is ABSENT:
            del node[part]
        return node

    if value is ABSENT and select(tree, key) is ABSENT:
        raise ConfigError(f"~{key}: there is no such key to remove. {nearest_key(tree, key)}")
    return assigned(tree, key.split("."))


def map_text(value: Any, change: Callable[[str, str], Any], key: str = "") -> Any:
    """`value`, which stands at `key`, with `change(text, its key)` in place of each text in it."""
    if isinstance(value, dict):
        return {name: map_text(child, change, f"{key}.{name}" if key else name) for name, child in value.items()}
    if isinstance(value, list):
        return [map_text(child, change, f"{key}.{index}") for index, child in enumerate(value)]
    return change(value, key) if isinstance(value, str) else value


def leaves(value: Any, key: str = "") -> Iterator[str]:
    """The dotted key of everything that is not a mapping."""
    if isinstance(value, dict):
        for name, child in value.items():
            yield from leaves(child, f"{key}.{name}" if key else name)
    else:
        yield key


def nearest_key(tree: Tree, key: str) -> str:
    return suggestion(key, leaves(tree))


def count_values(value: Any) -> tuple[int, int]:
    """How many values it holds, and in how many levels. Long text counts once for each 100 characters."""
    if not isinstance(value, dict | list):
        return 1 + (len(value) // 100 if isinstance(value, str) else 0), 0
    counted = [count_values(child) for child in (value.values() if isinstance(value, dict) else value)]
    return 1 + sum(count for count, _ in counted), 1 + max((levels for _, levels in counted), default=0)
