"""The config keys that hold paths."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PATH_KEY = re.compile(
    r"(verify\.)?kernel\.((launches\.\d+\.)?source|(include_dirs|force_include)(\.\d+)?)"
    r"|(tensors\.[^.]+\.)?init\.path|verify\.stored\.[^.]+\.path|sweep\.problems|output\.path"
)
_FUNCTION_KEY = re.compile(r"(tensors\.[^.]+\.)?init\.function|verify\.function|operation|instruments(\.\d+)?")


def map_paths(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """`value`, which stands at `key`, with `change(path, its key)` in place of each path in it."""
    if isinstance(value, dict):
        return {name: map_paths(child, change, f"{key}.{name}" if key else name) for name, child in value.items()}
    if isinstance(value, list):
        return [map_paths(child, change, f"{key}.{index}") for index, child in enumerate(value)]
    if isinstance(value, str) and _PATH_KEY.fullmatch(key):
        return change(value, key)
    if isinstance(value, str) and _FUNCTION_KEY.fullmatch(key) and ":" in value:
        path, _, function = value.rpartition(":")
        return f"{change(path, key)}:{function}"
    return value


def from_command_line(value: Any, key: str, current: Path, folder: Path) -> Any:
    """Rewrites paths typed in the `current` folder, so that they hold from the experiment's `folder`.

    An input that is not in the current folder but is beside the experiment is taken from there."""

    def rebased(text: str, key: str) -> str:
        if text.startswith("${") or not text:
            return text
        typed = current / os.path.expanduser(text)  # noqa: PTH111 - Path.expanduser raises for an unknown user
        if key != "output.path" and not os.path.exists(typed) and os.path.exists(folder / text):  # noqa: PTH110
            return text
        if is_searched_for(key, typed):
            return text
        return str(typed.relative_to(folder) if typed.is_relative_to(folder) else typed)

    return map_paths(value, rebased, key)


def is_searched_for(key: str, path: Path) -> bool:
    """Whether this is a header's name, left to the include path, and no path from a folder."""
    return "force_include" in key and not os.path.exists(path)  # noqa: PTH110
