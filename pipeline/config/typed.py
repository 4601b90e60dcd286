"""Checks plain data against the schema's annotations, and builds its dataclasses."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pipeline.config.operations import known_operations
from pipeline.config.schema import Config
from pipeline.config.yaml_text import number
from pipeline.errors import ConfigError, suggestion

Converter = Callable[[Any, str], Any]  # of a value and its dotted key

_NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", NoneType: "null"}


def keys_of(schema: type) -> dict[str, Any]:
    return {name: hint for name, hint in get_type_hints(schema).items() if (schema, name) != (Config, "folder")}


def all_keys(hint: Any = Config, key: str = "") -> Iterator[str]:
    """Every dotted key of the schema; NAME stands for a name of the user's, and N for a position in a list."""
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        for name, child in keys_of(hint).items():
            yield (child_key := f"{key}.{name}".lstrip("."))
            yield from all_keys(child, child_key)
    elif get_origin(hint) is not Literal:
        step = {dict: ".NAME", list: ".N"}.get(get_origin(hint), "")
        for argument in get_args(hint):
            yield from all_keys(argument, key + step)


def build_fields(schema: type, value: Any, key: str) -> dict[str, Any]:
    converters = _field_converters(schema)
    fields = {}
    for name, child in value.items():
        child_key = f"{key}.{name}" if key else name
        if name not in converters:
            raise ConfigError(f"{child_key}: no such key. {_nearest_field(name, converters, key)}")
        fields[name] = converters[name](child, child_key)
    return fields


@cache
def _field_converters(schema: type) -> dict[str, Converter]:
    return {name: converter(hint) for name, hint in keys_of(schema).items()}


def _nearest_field(name: str, fields: dict[str, Converter], parent: str) -> str:
    if "." in name:
        return "In a file, nest the parts of a dotted key."
    if not parent and any(name in keys.problem for keys in known_operations().values()):
        return f"Did you mean problem.{name}?"
    elsewhere = [key for key in all_keys() if key.endswith(f".{name}") and key.startswith(parent)]
    advice = suggestion(name, fields)
    if advice.startswith("Did") or not elsewhere:
        return advice.replace("mean ", f"mean {parent}.") if parent else advice
    return f"Did you mean {min(elsewhere, key=len)}?"


@cache
def converter(hint: Any) -> Converter:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda value, key: value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _record(hint)
    if origin is Literal:
        return _choice(arguments)
    if origin is list:
        return _list(converter(arguments[0]))
    if origin is dict:
        return _named(converter(arguments[1]))
    if origin is tuple:
        items = _list(converter(arguments[0]))
        return lambda value, key: tuple(items(value, key))
    return _one_of(arguments) if origin in (Union, UnionType) else _scalar((hint,))


def _refusal(key: str, value: Any, wanted: str) -> ConfigError:
    shown = "null" if value is None else str(value).lower() if isinstance(value, bool) else repr(value)
    return ConfigError(f"{key}: {shown[:80]} is not {wanted}.")


def _record(schema: type) -> Converter:
    required = [
        field.name
        for field in dataclasses.fields(schema)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    ]

    def convert(value: Any, key: str) -> Any:
        if not isinstance(value := {} if value is None else value, dict):
            raise _refusal(key, value, f"a mapping. Its keys are {', '.join(keys_of(schema))}")
        fields = build_fields(schema, value, key)
        if missing := [name for name in required if name not in fields]:
            raise ConfigError(f"{key}.{missing[0]}: missing. {key} needs {', '.join(required)}.")
        return schema(**fields)

    return convert


def _choice(choices: tuple[str, ...]) -> Converter:
    def convert(value: Any, key: str) -> str:
        if (word := str(value).lower()) in choices and value is not None:
            return word
        raise ConfigError(f"{_refusal(key, value, 'one of its values')} {suggestion(str(value), choices)}")

    return convert


def _list(item: Converter) -> Converter:
    def convert(value: Any, key: str) -> list[Any]:
        items = [] if value is None else value if isinstance(value, list) else [value]
        return [item(child, f"{key}.{index}") for index, child in enumerate(items)]

    return convert


def _named(item: Converter) -> Converter:
    def convert(value: Any, key: str) -> dict[str, Any]:
        if not isinstance(value := {} if value is None else value, dict):
            raise _refusal(key, value, "a mapping of names to values")
        return {name: item(child, f"{key}.{name}") for name, child in value.items()}

    return convert


def _one_of(hints: tuple[Any, ...]) -> Converter:
    scalars = tuple(hint for hint in hints if hint in _NOUNS)
    others = [hint for hint in hints if hint not in _NOUNS]
    for_list = next((converter(hint) for hint in others if get_origin(hint) is list), None)
    for_rest = next((converter(hint) for hint in others if get_origin(hint) is not list), None)
    for_scalar = _scalar(scalars) if set(scalars) - {NoneType} else for_rest or for_list
    assert for_scalar

    def convert(value: Any, key: str) -> Any:
        if value is None and NoneType in scalars:
            return None
        chosen = for_list if isinstance(value, list) else for_rest if isinstance(value, dict) else None
        return (chosen or for_scalar)(value, key)

    return convert


def _scalar(types: tuple[type, ...]) -> Converter:
    def convert(value: Any, key: str) -> Any:
        if type(value) in types:
            return value
        parsed: Any = number(value.strip()) if isinstance(value, str) else value
        if type(parsed) in (int, float):
            if float in types:
                return parsed
            if int in types and parsed % 1 == 0:
                return int(parsed)
            if bool in types and parsed in (0, 1):
                return bool(parsed)
            if str in types:
                return str(value)
        if bool in types and str(value).lower() in ("true", "false"):
            return str(value).lower() == "true"
        nouns = [_NOUNS[kind] for kind in types if kind is not int or float not in types]
        raise _refusal(key, value, " or ".join(nouns))

    return convert
