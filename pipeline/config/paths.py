"""The config keys that hold paths."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from pipeline.config.tree import map_text

RESOLVER = "kernelbed.beside"  # calls `beside`, for a path that is known only once it is interpolated

_NO_NEW_PATH = re.compile(r"|\?\?\?|\$\{[\w.]*\.(source|path|function|python|include_dirs|force_include)\}")
_WITH_NO_PATHS = ("problem", "device", "timing", "profile", "stages")
_PATH_KEY = re.compile(
    r"((verify\.)?kernel|baselines\.[^.]+)\.((launches\.\d+\.)?source|(include_dirs|force_include)(\.\d+)?)"
    r"|(tensors\.[^.]+\.)?init\.path|verify\.stored\.[^.]+\.path|sweep\.problems|output\.path"
)
_FUNCTION_KEY = re.compile(
    r"(tensors\.[^.]+\.)?init\.function|verify\.(function|check)|operation|instruments(\.\d+)?"
    r"|(kernel|baselines\.[^.]+)\.python"
)


def map_paths(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """`value`, which stands at `key`, with `change(path, its key)` in place of each path in it."""

    def changed(text: str, key: str) -> str:
        if not _holds_path(key):
            return text
        if _FUNCTION_KEY.fullmatch(key) and ":" in text:
            path, _, function = text.rpartition(":")
            return f"{change(path, key)}:{function}"
        return change(text, key) if _PATH_KEY.fullmatch(key) else text

    if key or not isinstance(value, dict):
        return map_text(value, changed, key)
    return {name: each if name in _WITH_NO_PATHS else map_text(each, changed, name) for name, each in value.items()}


def from_base(value: Any, key: str, home: Path, folder: Path) -> Any:
    """Rewrites the paths of an extended file in `home`, so that they hold from the experiment's `folder`."""
    base = os.path.relpath(home, folder)

    def rebased(text: str, key: str) -> str:
        if not _holds_path(key) or _NO_NEW_PATH.fullmatch(text):
            return text
        if "${" not in text and is_searched_for(key, home / text):
            return text
        return f"${{{RESOLVER}:{base!r},{text}}}" if text.startswith("${") else beside(base, text)

    return value if base == "." else map_text(value, rebased, key)


def beside(base: str, path: Any) -> Any:
    return map_text(path, lambda text, _: text if text.startswith("~") else str(Path(base, text)))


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


@lru_cache(4096)
def _holds_path(key: str) -> bool:
    return bool(_PATH_KEY.fullmatch(key) or _FUNCTION_KEY.fullmatch(key))
