"""From a resolved tree to a Config, with the checks that a type alone cannot make."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.config.expressions import evaluate, names_in
from pipeline.config.operations import OneOrTwo, OperationKeys, TypeName, known_operations, operations_by_builtin
from pipeline.config.schema import Config
from pipeline.config.tree import ABSENT, Tree, assign, select
from pipeline.config.typed import build, checked
from pipeline.config.yaml_text import has_leading_zero, number
from pipeline.errors import ConfigError, suggestion

_BUILTIN_KERNEL_KEYS = ("builtin", "name", "params", "compile_timeout_s")
_LOCAL_NUMBER = re.compile(r"\W?\d+([,.'\s]\d+)*")  # 1,000 or 2,5, or a typographic minus
_OWN_KERNEL = "A kernel of your own needs a file with kernel.source."
# Each top-level key's last value, as text and checked. Few differ from one case of a sweep to the next.
_latest: dict[str, tuple[str, Any]] = {}

# Inclusive.
BOUNDS: dict[str, tuple[float, float]] = {
    "seed": (0, 2**63 - 1),
    "device.timeout_s": (0.001, 1e6),
    "kernel.compile_timeout_s": (0.001, 1e6),
    "verify.timeout_s": (0.001, 1e6),
    "verify.repeats": (1, 10**6),
    "verify.sanitizer_budget": (1, 10**9),
    "timing.warmup": (0, 10**6),
    "timing.samples": (1, 10**6),
    "timing.min_samples": (1, 10**6),
    "timing.max_samples": (1, 10**6),
    "timing.precision": (0, 1),
    "timing.budget_s": (0, 1e6),
    "timing.sustain_s": (0, 1e6),
    "profile.window_s": (0.5, 1e6),
}


def normalised(tree: Tree) -> Tree:
    """Gives `problem` and `kernel.params`, whose types the schema leaves open, one spelling for each number."""
    keys = operations_by_builtin().get(str(select(tree, "kernel.builtin")).lower())
    for key in ("problem", "kernel.params"):
        if isinstance(values := select(tree, key), dict):
            spell = _as_written if not keys else partial(_problem_value, keys) if key == "problem" else _tunable
            tree = assign(tree, key, {name: spell(value, f"{key}.{name}") for name, value in values.items()})
    for claimed in (each for name, each in known_operations().items() if select(tree, f"verify.{name}") is not ABSENT):
        for key in (f"problem.{name}" for name, kind in claimed.problem.items() if kind is OneOrTwo):
            if isinstance(value := select(tree, key), list):
                tree = assign(tree, key, _one_or_two(value, key))
    if keys and isinstance(params := select(tree, "kernel.params"), dict) and None in params.values():
        given = {name: value for name, value in params.items() if value is not None}  # null means "choose by rule"
        tree = tree | {"kernel": tree["kernel"] | {"params": given}}
    return tree


def build_config(tree: Tree, folder: Path) -> Config:
    for key in ("output.path", "sweep.problems"):
        if isinstance(path := select(tree, key), str):
            tree = assign(tree, key, str(folder / path))
    texts = {name: repr(value) for name, value in tree.items()}  # as equal values, true and 1 would be alike
    same = {name: known[1] for name, text in texts.items() if (known := _latest.get(name)) and known[0] == text}
    config: Config = build(Config, {name: tree[name] for name in tree if name not in same}, "", folder=folder, **same)
    _latest.update({name: (text, getattr(config, name)) for name, text in texts.items()})
    if config.kernel.builtin:
        _check_builtin(operations_by_builtin()[config.kernel.builtin], tree, config)
    _check_bounds(config)
    for index, stage in enumerate(config.stages):
        if not isinstance(stage.get("_target_"), str):
            raise ConfigError(f"stages.{index}: a stage needs a _target_ that names a function of one case.")
    if not config.stages:
        raise ConfigError("stages: the list is empty, so nothing would run. Leave it out to get the usual stages.")
    return config


def _as_written(value: Any, key: str) -> Any:
    if not isinstance(value, str):
        return value
    if (parsed := number(value.strip())) is not None:
        return parsed
    if key.startswith("problem.") and (has_leading_zero(value) or _LOCAL_NUMBER.fullmatch(value)):
        raise ConfigError(f"{key}: {value} is not a number. Write numbers like 4096, 1_000, 2.5 or 1e-5.")
    return value


def _tunable(value: Any, key: str) -> Any:
    value = _as_written(value, key)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _problem_value(keys: OperationKeys, value: Any, key: str) -> Any:
    name = key.removeprefix("problem.")
    if (kind := keys.problem.get(name)) is None:
        advice = suggestion(name, keys.problem)
        raise ConfigError(f"{key}: a built-in {keys.noun} has no such value. {advice} {_OWN_KERNEL}")
    if kind is OneOrTwo:
        return _one_or_two(value, key)
    if kind in (int, float) and isinstance(value := _as_written(value, key), str):
        value = value if names_in(value, key) else evaluate(value, {}, key)
    value = checked(str | None if kind is TypeName else kind, value, key)
    if isinstance(value, float) and not math.isfinite(value):
        raise ConfigError(f"{key}: {value} is not a finite number.")
    if kind is int and not 0 <= value < 2**63:
        raise ConfigError(f"{key}: {value} is not a size. Use a whole number from 0 to 2^63 - 1.")
    return value


def _one_or_two(value: Any, key: str) -> Any:
    """`problem` holds no lists, since each of its values is a column of the results."""
    items = [_as_written(item, key) for item in (value if isinstance(value, list) else [value])]
    items = [checked(int | str, item, key) for item in items]
    if len(items) not in (1, 2):
        raise ConfigError(f"{key}: give one number or two, not {len(items)}.")
    return items[0] if items[0] == items[-1] else f"[{items[0]}, {items[1]}]"


def _check_builtin(keys: OperationKeys, tree: Tree, config: Config) -> None:
    if missing := [name for name in keys.sizes_needed if name not in config.problem]:
        *sizes, last = keys.sizes_needed
        raise ConfigError(f"problem.{missing[0]}: missing. A built-in {keys.noun} needs {', '.join(sizes)} and {last}.")
    for name, value in tree["kernel"].items():
        if name not in _BUILTIN_KERNEL_KEYS and value:
            raise ConfigError(
                f"kernel.{name}: this does not apply to the built-in {config.kernel.builtin}, whose tunables are under "
                f"kernel.params. {_OWN_KERNEL}"
            )
    if (asked := config.verify.references) and not set(asked) & set(keys.references):
        raise ConfigError(f"verify.references: a {keys.noun} has no {asked[0]}. Use {' or '.join(keys.references)}.")
    for name in config.tensors:
        if name not in keys.tensors:
            advice = suggestion(name, keys.tensors)
            raise ConfigError(f"tensors.{name}: a built-in {keys.noun} has no such tensor. {advice} {_OWN_KERNEL}")


def _check_bounds(config: Config) -> None:
    for key, (low, high) in BOUNDS.items():
        value: Any = config
        for part in key.split("."):
            value = getattr(value, part)
        if value is not None and not low <= value <= high:
            raise ConfigError(f"{key}: {value} is out of range. Use a value from {low} to {high:.0f}.")
    for name, tolerance in config.verify.tolerance.items():
        if not (0 <= tolerance.atol < math.inf and 0 <= tolerance.rtol < math.inf):
            raise ConfigError(f"verify.tolerance.{name}: atol and rtol must be finite, and 0 or more.")
