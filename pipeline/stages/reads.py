"""The files that a user's Python reads. A case depends on them, though no config key names them."""

import ast
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from pipeline.compiler.cache import cache_folder
from pipeline.config.files import file_digest
from pipeline.resources import KERNELS

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/share", "/usr/lib", sysconfig.get_path("stdlib"))
# What Triton, torch.compile and CuPy open as they compile.
_OF_COMPILERS = re.compile(
    r"^/usr/(bin|include|local/cuda[^/]*)/|/(\.triton|\.cupy|torchinductor_[^/]*|[^/]*\.(dist|egg)-info)/"
)


class Reads:
    """It forgets nothing, since a module that loaded a file for one case may use it for the next."""

    def __init__(self) -> None:
        self._is_noting = False
        self._is_written: dict[Path, bool] = {}
        self._digests: dict[Path, str] = {}  # as each was when first seen
        sys.addaudithook(self._audit)

    @contextmanager
    def noting(self) -> Iterator[None]:
        outer, self._is_noting = self._is_noting, True
        try:
            yield
        finally:
            self._is_noting = outer

    def digests(self, python_files: Iterable[Path], values: Iterable[object], folder: Path) -> dict[Path, str]:
        """Libraries such as HDF5 open files unseen, so any file that the code or `values` spell out counts too."""
        for file in python_files:
            for text in (*_texts(file), *(value for value in values if isinstance(value, str))):
                for start in (Path.cwd(), file.parent):
                    self._is_written.setdefault(Path(os.path.normpath(start / text)), False)
        for path in self._is_written.keys() - self._digests.keys():
            if not self._is_written[path] and os.path.isfile(path) and _is_users(path, folder):  # noqa: PTH113
                with suppress(OSError):
                    self._digests[path] = file_digest(path)
        return {path: digest for path, digest in self._digests.items() if not self._is_written[path]}

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self._is_noting and not isinstance(arguments[0], int):
            name = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100, as it also folds ".."
            if name.endswith(".pyc"):
                with suppress(ValueError):
                    self._is_written.setdefault(Path(source_from_cache(name)), False)
            else:
                is_written = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
                self._is_written[Path(name)] = self._is_written.get(Path(name), False) or is_written


@cache
def _texts(file: Path) -> set[str]:
    with suppress(SyntaxError, ValueError):
        constants = (node.value for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.Constant))
        return {text for text in constants if isinstance(text, str) and "." in text and "\n" not in text}
    return set()


def _is_users(path: Path, folder: Path) -> bool:
    caches = (Path(value) for name, value in os.environ.items() if name.endswith("_CACHE_DIR") and value)
    ours = (cache_folder(), KERNELS, Path(__file__).parents[1], *caches)
    if _OF_COMPILERS.search(str(path)):
        return False
    if {"site-packages", "dist-packages"} & {*path.parts} or any(map(path.is_relative_to, ours)):
        return False
    return path.is_relative_to(folder) or not (any(map(path.is_relative_to, _SYSTEM)) or ".cache" in path.parts)
