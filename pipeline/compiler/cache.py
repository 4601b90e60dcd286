"""Compiled kernels on disk. A file appears whole or not at all, so writers need no lock and may be killed."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from pipeline.compiler.program import Binary, Parameter, Resources
from pipeline.errors import ConfigError


def cache_folder() -> Path:
    if chosen := os.environ.get("KERNELBED_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "kernelbed"


def digest(*parts: object) -> str:
    return _hash(repr(parts).encode())


def load(key: str) -> Binary | None:
    """An entry that is missing or damaged is a miss."""
    try:
        entry = json.loads(_place(f"{key}.json").read_bytes())
        code = _place(entry["path"])
        if _hash(code.read_bytes()) != code.stem:
            return None
        parameters = tuple(Parameter(**parameter) for parameter in entry["parameters"])
        resources = Resources(**entry["resources"])
        return Binary(key, code, entry["lowered_name"], entry["lowered_symbols"], parameters, resources)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def store_code(code: bytes, suffix: str) -> Path:
    """Named by its content, so that two writers of one key never mix their files."""
    return _write(_hash(code) + suffix, code)


def store(binary: Binary) -> None:
    _write(f"{binary.key}.json", json.dumps(asdict(binary) | {"path": binary.path.name}).encode())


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
    return path


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"{cache_folder()}: the kernel cache cannot be written ({error.strerror}). "
            "Set KERNELBED_CACHE to a folder that can be."
        ) from None
