"""Compiled kernels on disk. A file appears whole or not at all, so writers need no lock and may be killed."""

import hashlib
import json
import os
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pipeline.compiler.program import Binary, Parameter, Resources
from pipeline.errors import ConfigError, KernelbedError

DEFAULT_LIMIT_MIB = 2048
IN_USE_S = 3600  # a file used this recently is never removed: some run may be about to load it
_ABANDONED_S = 6 * 3600
_MARK_INTERVAL_S = 60
_TRIMS_PER_FILL = 32
_BLOCK_BYTES = 4096


def cache_folder() -> Path:
    if chosen := os.environ.get("KERNELBED_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "kernelbed"


def digest(*parts: object) -> str:
    return _hash(repr(parts).encode())


def load(key: str) -> Binary | None:
    """An entry that is missing or damaged is a miss."""
    try:
        return _binary(json.loads(_read(_place(f"{key}.json"))), set())
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _binary(entry: dict[str, Any], sound: set[Path]) -> Binary:
    path, code = _place(entry["path"]), {kind: _place(name) for kind, name in entry["code"].items()}
    host_library = _place(entry["host_library"]) if entry["host_library"] else None
    to_load = {path, host_library or path} - sound
    if any(_hash(_read(file)) != file.stem for file in to_load) or not all(map(mark_used, code.values())):
        raise ValueError(path)
    sound |= to_load
    parameters = tuple(Parameter(**parameter) for parameter in entry["parameters"])
    names, resources = (entry["lowered_name"], entry["lowered_symbols"]), Resources(**entry["resources"])
    kernels = tuple(_binary(kernel, sound) for kernel in entry["kernels"])
    return Binary(entry["key"], path, *names, parameters, resources, code, kernels, host_library)


def store_code(code: bytes, suffix: str) -> Path:
    """Named by its content, so that two writers of one key never mix their files."""
    return _write(_hash(code) + suffix, code)


def store(binary: Binary) -> None:
    _write(f"{binary.key}.json", json.dumps(asdict(binary), default=lambda path: path.name).encode())


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For a compiler's files. One that was killed leaves its folder, which a later one removes."""
    parent = cache_folder() / "scratch"
    with _writing():
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
    for other in parent.iterdir():
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED_S:
                shutil.rmtree(other)
    with folder:
        yield Path(folder.name)


def mark_used(path: Path) -> bool:
    """Keeps a file from being trimmed. False if it is gone already."""
    try:
        if time.time() - path.stat().st_mtime > _MARK_INTERVAL_S:
            with suppress(OSError):  # a cache that we may only read
                os.utime(path)
    except OSError:
        return False
    return True


def _read(path: Path) -> bytes:
    mark_used(path)
    return path.read_bytes()


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _place(name: str) -> Path:
    return cache_folder() / "kernels" / name[:2] / name


def _write(name: str, data: bytes) -> Path:
    path = _place(name)
    with _writing():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as part:
            part.write(data)
        Path(part.name).replace(path)
    # Listing the cache is slow, and writers share no count of what they add. So each byte has a chance to start it.
    limit = _limit_bytes()
    if random.random() * limit <= _TRIMS_PER_FILL * (len(data) + _BLOCK_BYTES):
        _trim(limit)
    return path


def _limit_bytes() -> int:
    text = os.environ.get("KERNELBED_CACHE_MIB") or str(DEFAULT_LIMIT_MIB)
    if not text.isdecimal():
        raise KernelbedError(f"KERNELBED_CACHE_MIB: {text} is no size. Give a whole number of MiB, such as 2048.")
    return int(text) << 20


def _trim(limit: int) -> None:
    """Removes the least recently used files. Others may be doing the same."""
    files = []
    for path in cache_folder().glob("kernels/??/*"):
        with suppress(OSError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size + -status.st_size % _BLOCK_BYTES, path))
    for _, size, path in sorted(files, reverse=True):
        limit -= size
        with suppress(OSError):
            if limit < 0 and time.time() - path.stat().st_mtime > IN_USE_S:
                path.unlink()


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"{cache_folder()}: the kernel cache cannot be written ({error.strerror}). "
            "Set KERNELBED_CACHE to a folder that can be."
        ) from None
