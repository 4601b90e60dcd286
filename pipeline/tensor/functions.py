"""A user's Python function, called with the arguments that its parameters name."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.errors import CaseError, ConfigError, suggestion


def load_function(path: Path, name: str, key: str) -> Callable[..., Any]:
    """The file is run once for each text that it has had. `key` starts any message."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{key}: cannot read {path}: {error.strerror}.") from None
    with users_code(path, key):
        module = _run_module(path, source)
    if not callable(function := getattr(module, name, None)):
        functions = [
            known for known, value in vars(module).items() if inspect.isfunction(value) or inspect.isclass(value)
        ]
        raise ConfigError(f"{key}: {path} has no function {name!r}. {suggestion(name, functions)}")
    return function


def call_function(path: Path, name: str, available: Mapping[str, Callable[[], object]], key: str) -> object:
    """Each argument is made, by a call, only if the function asks for it. `**kwargs` asks for all."""
    function = load_function(path, name, key)
    positional: list[object] = []
    named: dict[str, object] = {}
    parameters = inspect.signature(function).parameters
    for parameter in parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            named |= {other: make() for other, make in available.items() if other not in parameters}
        elif parameter.name in available and parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(available[parameter.name]())
        elif parameter.name in available:
            named[parameter.name] = available[parameter.name]()
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise ConfigError(
                f"{key}: {path.name}:{name} has a parameter {parameter.name!r}, and nothing of that name can be "
                f"given to it. {suggestion(parameter.name, available)}"
            )
    with users_code(path, key):
        return function(*positional, **named)


@lru_cache(maxsize=64)
def _run_module(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"kernelbed_user_{sha256(bytes(path) + source).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def users_code(path: Path, key: str) -> Iterator[None]:
    """Lets the file import its neighbours, and turns what it raises into a message with the line at fault."""
    sys.path.append(folder := str(path.parent))
    try:
        yield
    except (CaseError, ConfigError):
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise ConfigError(f"{key}: {place}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(folder)
