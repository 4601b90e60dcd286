"""The files that a config names."""

import ast
import hashlib
import os
from functools import lru_cache
from pathlib import Path

from pipeline.errors import ConfigError


def locate(path: str, folder: Path, key: str) -> Path:
    found = resolve(path, folder)
    if not os.path.isfile(found):  # noqa: PTH113, as Path.is_file raises for a name that is too long
        raise ConfigError(f"{key}: there is no file {found}. Paths start from the experiment's folder, {folder}.")
    return found


@lru_cache(maxsize=1024)
def resolve(path: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(path)))  # noqa: PTH111, as Path's raises for ~nobody


def locate_function(text: str, folder: Path, key: str) -> tuple[Path, str]:
    path, _, name = text.rpartition(":")
    if not path or not name.strip().isidentifier():
        raise ConfigError(f"{key}: `{text}` does not name a file and a function. Write it as file.py:name.")
    return locate(path, folder, key), name.strip()


def digest(path: Path, key: str) -> str:
    try:
        return file_digest(path)
    except OSError as error:
        raise ConfigError(f"{key}: cannot read {path}: {error.strerror}.") from None


def file_digest(path: Path) -> str:
    """The file's SHA-256, read again only when it changes."""
    status = path.stat()
    return _digest(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=1024)
def _digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def with_imports(path: Path) -> list[Path]:
    """A Python file, and the modules that it imports from its own folder, at any depth. Runs none of them."""
    files = [path]
    for file in files:
        for level, parts in _imports(file, file.stat().st_ctime_ns):
            package = file.joinpath(*[".."] * level) if level else path.parent
            for depth in range(1, len(parts) + 1):
                stem = Path(os.path.normpath(package.joinpath(*parts[:depth])))
                found = next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)
                files += [found] if found and found not in files else []
    return files


@lru_cache(maxsize=1024)
def _imports(path: Path, _version: int) -> list[tuple[int, list[str]]]:
    """For each name that it imports: the leading dots, and the dotted parts."""
    try:
        nodes = ast.walk(ast.parse(path.read_bytes()))
    except (SyntaxError, ValueError):  # reported with its line when the file is run
        return []
    return [
        (getattr(node, "level", 0), f"{getattr(node, 'module', '') or ''}.{alias.name}".strip(".").split("."))
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]
