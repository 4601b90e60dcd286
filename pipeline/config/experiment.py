"""An experiment file: a user's own, or one chosen by experiment=NAME."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.config.groups import Groups
from pipeline.config.overrides import Axis, Override, parse_override
from pipeline.config.tree import ABSENT, Tree, leaves, select
from pipeline.config.yaml_text import read_file
from pipeline.errors import ConfigError, suggestion

_SWEEP_PARAMS = "hydra.sweeper.params."
_INSTEAD = {
    "hydra.run": "Use output.path.",
    "hydra.sweep.": "Use output.path.",
    "hydra.launcher": "Use sweep.launcher.",
    "hydra/launcher": "Use sweep.launcher.",
    "hydra.sweeper": "A sweep takes hydra.sweeper.params; for a search, see sweep.search.",
    "hydra/sweeper": "Use sweep.search.",
    "hydra.searchpath": "Use --config-dir.",
}


@dataclass
class HydraSettings:
    """The two hydra.* keys that are honoured."""

    is_multirun: bool | None = None
    sweep: dict[str, Override] = field(default_factory=dict)

    def set(self, key: str, value: Any, groups: Groups) -> None:
        if key == "hydra.mode":
            if (mode := str(value).upper()) not in ("RUN", "MULTIRUN"):
                raise ConfigError(f"hydra.mode: {value} is not a mode. Use RUN or MULTIRUN.")
            self.is_multirun = mode == "MULTIRUN"
        elif isinstance(value, dict) and _SWEEP_PARAMS.startswith(f"{key}."):
            for name, child in value.items():
                if child is not None:
                    self.set(f"{key}.{name}", child, groups)
        elif key.startswith(_SWEEP_PARAMS):
            self._add_axis(key.removeprefix(_SWEEP_PARAMS), value, groups)
        else:
            key = next(leaves(value, key), key)
            advice = next((text for start, text in _INSTEAD.items() if key.startswith(start)), "")
            raise ConfigError(
                f"{key}: not supported; of Hydra's own keys, only hydra.sweeper.params and hydra.mode are. {advice}"
            )

    def _add_axis(self, key: str, value: Any, groups: Groups) -> None:
        if isinstance(value, dict):
            for name, child in value.items():
                self._add_axis(f"{key}.{name}", child, groups)
            return
        is_listed = isinstance(value, list | Axis)
        text = value if isinstance(value, str) else "null" if is_listed else json.dumps(value)
        parsed = parse_override(f"{key}={text}", groups)
        swept = value if is_listed else parsed.value if isinstance(parsed.value, Axis) else [parsed.value]
        if swept == [] or parsed.key.startswith("hydra"):
            raise ConfigError(f"{_SWEEP_PARAMS}{key}: there is nothing here that can be swept.")
        values, interval = (swept.values, swept.interval) if isinstance(swept, Axis) else (swept, None)
        axis = Axis(parsed.key, values, parsed.key in groups.options, interval)
        self.sweep[parsed.key] = Override(parsed.key, axis, parsed.is_addition)


@dataclass(frozen=True)
class Experiment:
    folder: Path  # what its relative paths start from
    tree: Tree = field(default_factory=dict)
    choices: dict[str, str] = field(default_factory=dict)  # of groups; its own values lie over them
    hydra: HydraSettings = field(default_factory=HydraSettings)
    is_complete: bool = False  # a recorded request, which takes nothing from today's defaults

    @property
    def has_own_kernel(self) -> bool:
        def has(name: str) -> bool:
            return select(self.tree, f"kernel.{name}") not in (ABSENT, None, [])

        return not has("builtin") and any(map(has, ("source", "launches", "entry", "for_each")))


def read_experiment(file: Path, groups: Groups) -> Experiment:
    content = read_file(file)
    if not isinstance(content, dict) or not content:
        raise ConfigError(f"{file}: an experiment is a YAML mapping with keys such as problem, tensors and kernel.")
    tree = {key: value for key, value in content.items() if value is not None}
    choices = _defaults_list(tree.pop("defaults", []), file)
    choices |= {group: tree.pop(group) for group in groups.options if isinstance(tree.get(group), str)}
    for group, option in choices.items():
        groups.file(group, option)
    hydra = HydraSettings()
    hydra.set("hydra", tree.pop("hydra", {}), groups)
    if "experiment" in choices or "experiment" in hydra.sweep:
        raise ConfigError(f"{file}: one experiment cannot take in another. Copy what it needs.")
    for key in tree:
        if key not in groups.options and (advice := suggestion(key, ["hydra"])).startswith("Did"):
            raise ConfigError(f"{key}: no such key. {advice}")
    return Experiment(file.absolute().parent.resolve(), tree, choices, hydra)


def _defaults_list(entries: Any, file: Path) -> dict[str, str]:
    choices: dict[str, str] = {}
    for entry in entries if isinstance(entries, list) else [entries]:
        if isinstance(entry, dict):
            choices |= {group.removeprefix("override ").strip(" /"): str(option) for group, option in entry.items()}
        elif entry not in ("_self_", "config", "/config"):
            raise ConfigError(f"{file}: the defaults entry {entry} is not supported. Use `- group: option`.")
    return choices
