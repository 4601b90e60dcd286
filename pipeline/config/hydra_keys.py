"""The two hydra.* keys that are honoured: hydra.mode and hydra.sweeper.params."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pipeline.config.defaults import unsupported
from pipeline.config.groups import Groups
from pipeline.config.overrides import Axis, Override, parse_override
from pipeline.config.tree import leaves
from pipeline.errors import ConfigError

Rebase = Callable[[Any, str], Any]  # rewrites the paths in the value of a key

_SWEEP_PARAMS = "hydra.sweeper.params."


@dataclass
class HydraSettings:
    is_multirun: bool | None = None
    sweep: dict[str, Override] = field(default_factory=dict)

    def set(self, key: str, value: Any, groups: Groups, rebase: Rebase = lambda value, _: value) -> None:
        """A null takes back what an extended file set."""
        if key == "hydra.mode":
            if (mode := str(value).upper()) not in ("RUN", "MULTIRUN"):
                raise ConfigError(f"hydra.mode: {value} is not a mode. Use RUN or MULTIRUN.")
            self.is_multirun = mode == "MULTIRUN"
        elif isinstance(value, dict) and _SWEEP_PARAMS.startswith(f"{key}."):
            for name, child in value.items():
                if child is None:
                    self._unset(f"{key}.{name}.".replace("+", ""))
                else:
                    self.set(f"{key}.{name}", child, groups, rebase)
        elif key.startswith(_SWEEP_PARAMS):
            self._add_axis(key.removeprefix(_SWEEP_PARAMS), value, groups, rebase)
        else:
            raise unsupported(next(leaves(value, key), key))

    def _unset(self, prefix: str) -> None:
        self.is_multirun = None if prefix == "hydra.mode." else self.is_multirun
        self.sweep = {key: axis for key, axis in self.sweep.items() if not f"{_SWEEP_PARAMS}{key}.".startswith(prefix)}

    def _add_axis(self, key: str, value: Any, groups: Groups, rebase: Rebase) -> None:
        if isinstance(value, dict):
            for name, child in value.items():
                self._add_axis(f"{key}.{name}", child, groups, rebase)
            return
        is_listed = isinstance(value, list | Axis)
        text = value if isinstance(value, str) else "null" if is_listed else json.dumps(value)
        parsed = parse_override(f"{key}={text}", groups)
        swept = value if is_listed else parsed.value if isinstance(parsed.value, Axis) else [parsed.value]
        if swept == [] or parsed.key.startswith("hydra"):
            raise ConfigError(f"{_SWEEP_PARAMS}{key}: there is nothing here that can be swept.")
        values, interval = (swept.values, swept.interval) if isinstance(swept, Axis) else (swept, None)
        values = [rebase(item, parsed.key) for item in values] if isinstance(values, list) else values
        axis = Axis(parsed.key, values, parsed.key in groups.options, interval)
        self.sweep[parsed.key] = Override(parsed.key, axis, parsed.is_addition)
