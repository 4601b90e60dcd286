"""Checks plain data against the schema's annotations, and builds its dataclasses.

OmegaConf's structured configs cannot do this: they take neither a Literal nor a union that holds a list.
"""

import dataclasses
from collections.abc import Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pipeline.config.operations import known_operations
from pipeline.config.schema import Config
from pipeline.config.yaml_text import number
from pipeline.errors import ConfigError, suggestion

_NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@cache
def keys_of(schema: type) -> dict[str, Any]:
    return {name: hint for name, hint in get_type_hints(schema).items() if (schema, name) != (Config, "folder")}


def all_keys(hint: Any = Config, key: str = "") -> Iterator[str]:
    """Every dotted key of the schema; NAME stands for a name of the user's, and N for a position in a list."""
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        for name, child in keys_of(hint).items():
            yield (child_key := f"{key}.{name}".lstrip("."))
            yield from all_keys(child, child_key)
    elif get_origin(hint) is not Literal:
        for argument in get_args(hint):
            yield from all_keys(argument, key + {dict: ".NAME", list: ".N"}.get(get_origin(hint), ""))


def checked(hint: Any, value: Any, key: str) -> Any:
    """One item stands for a list of it, and null for an empty list or mapping."""
    forms = _forms(hint)
    if Any in forms or forms.get(type(value)) is type(value):
        return value
    if Literal in forms:
        if value is not None and (word := str(value).lower()) in forms[Literal]:
            return word
        raise ConfigError(f"{_refusal(key, value, 'one of its values')} {suggestion(str(value), forms[Literal])}")
    scalars = [kind for kind in forms if kind in _NOUNS]
    if list in forms and (isinstance(value, list) or not (scalars or dict in forms)):
        items = [] if value is None else value if isinstance(value, list) else [value]
        return [checked(forms[list][0], item, f"{key}.{index}") for index, item in enumerate(items)]
    if scalars and not (dict in forms and isinstance(value, dict)):
        return _scalar(scalars, value, key, NoneType in forms)
    schema = forms[dict]
    if not isinstance(value := {} if value is None else value, dict):
        wanted = f". Its keys are {', '.join(keys_of(schema))}" if isinstance(schema, type) else " of names to values"
        raise _refusal(key, value, f"a mapping{wanted}")
    if isinstance(schema, type):
        return build(schema, value, key)
    return {name: checked(schema[1], child, f"{key}.{name}") for name, child in value.items()}


def build(schema: type, values: dict[str, Any], key: str, **fields: Any) -> Any:
    hints, required = keys_of(schema), _required(schema)
    for name, value in values.items():
        child_key = f"{key}.{name}" if key else name
        if name not in hints:
            raise ConfigError(f"{child_key}: no such key. {_nearest_field(name, hints, key)}")
        fields[name] = checked(hints[name], value, child_key)
    if missing := [name for name in required if name not in fields]:
        raise ConfigError(f"{key}.{missing[0]}: missing. {key} needs {', '.join(required)}.")
    return schema(**fields)


@cache
def _forms(hint: Any) -> dict[Any, Any]:
    """An annotation's alternatives by their kind: `int | list[str]` gives {int: int, list: (str,)}."""
    hints = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    return {dict if dataclasses.is_dataclass(one) else get_origin(one) or one: get_args(one) or one for one in hints}


@cache
def _required(schema: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(schema) if field.default is field.default_factory]


def _scalar(types: list[type], value: Any, key: str, is_optional: bool) -> Any:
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
    raise _refusal(key, value, " or ".join([*nouns, "null"] if is_optional else nouns))


def _refusal(key: str, value: Any, wanted: str) -> ConfigError:
    shown = "null" if value is None else str(value).lower() if isinstance(value, bool) else repr(value)
    return ConfigError(f"{key}: {shown[:80]} is not {wanted}.")


def _nearest_field(name: str, fields: dict[str, Any], parent: str) -> str:
    if "." in name:
        return "In a file, nest the parts of a dotted key."
    if not parent and any(name in keys.problem for keys in known_operations().values()):
        return f"Did you mean problem.{name}?"
    elsewhere = [key for key in all_keys() if key.endswith(f".{name}") and key.startswith(parent)]
    advice = suggestion(name, fields)
    if advice.startswith("Did") or not elsewhere:
        return advice.replace("mean ", f"mean {parent}.") if parent else advice
    return f"Did you mean {min(elsewhere, key=len)}?"
