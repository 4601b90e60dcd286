"""A user's Python function, called with the arguments that its parameters name."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from hashlib import sha256
from keyword import iskeyword
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.errors import CaseError, ConfigError, suggestion


def load_function(
    path: Path, name: str, key: str, guard: Callable[[Path, str], AbstractContextManager] | None = None
) -> Callable[..., Any]:
    """The file is run once for each text that it has had, under `users_code` by default. `key` starts any message."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{key}: cannot read {path}: {error.strerror}.") from None
    with (guard or users_code)(path, key):
        module = _run_module(path, source)
    if not callable(function := getattr(module, name, None)):
        functions = [
            known for known, value in vars(module).items() if inspect.isfunction(value) or inspect.isclass(value)
        ]
        raise ConfigError(f"{key}: {path} has no function {name!r}. {suggestion(name, functions)}")
    return function


def call_function(path: Path, name: str, available: Mapping[str, Callable[[], object]], key: str) -> object:
    call = with_arguments(load_function(path, name, key), available, f"{key}: {path.name}:{name}")
    with users_code(path, key):
        return call()


def with_arguments(
    function: Callable[..., Any], available: Mapping[str, Callable[[], object]], label: str
) -> Callable[[], object]:
    """Each argument is made, by a call, only if the function asks for it. `**kwargs` asks for all."""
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
                f"{label} has a parameter {parameter.name!r}, and nothing of that name can be given to it. "
                f"{suggestion(parameter.name, available)}"
            )
    return partial(function, *positional, **named)


def parameter_name(name: str) -> str:
    """A tensor `in` is the parameter `in_`."""
    return f"{name}_" if iskeyword(name) else name


@lru_cache(maxsize=64)
def _run_module(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"kernelbed_user_{sha256(bytes(path) + source).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def importing_beside(path: Path) -> Iterator[None]:
    sys.path.append(folder := str(path.parent))
    try:
        yield
    finally:
        sys.path.remove(folder)


@contextmanager
def users_code(path: Path, key: str) -> Iterator[None]:
    """Lets the file import its neighbours, and turns what it raises into a message with the line at fault."""
    try:
        with importing_beside(path):
            yield
    except (CaseError, ConfigError):
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise ConfigError(f"{key}: {place}: {type(error).__name__}: {error}") from None
