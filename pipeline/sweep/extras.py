"""Packages that only some sweeps need."""

from importlib import import_module
from types import ModuleType

from pipeline.errors import ConfigError, how_to_install


def import_extra(module: str, extra: str, key: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ConfigError(f"{key}: this needs {error.name}. {how_to_install(extra)}") from None
