"""What a command asks for: the axes of its sweep, and the config at any point of them.

From weakest to strongest: conf/config.yaml, the groups that the experiment picks, the experiment's own values, groups
chosen on the command line, values from the command line, the point. Hydra composes once for each choice of groups;
values are then assigned to plain data, which is far quicker and is tested to give Hydra's answer.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.config.experiment import Experiment, read_experiment, with_short_forms_expanded
from pipeline.config.groups import Groups
from pipeline.config.hydra_keys import HydraSettings
from pipeline.config.interpolation import Interpolator
from pipeline.config.operations import known_operations, operations_by_builtin
from pipeline.config.overrides import Axis, Override, parse_override
from pipeline.config.paths import from_command_line
from pipeline.config.rules import build_config, normalised
from pipeline.config.schema import Config
from pipeline.config.tree import ABSENT, Tree, assign, leaves, merge, select
from pipeline.config.yaml_text import dump
from pipeline.errors import ConfigError, suggestion
from pipeline.resources import CONF

__all__ = ["Axis", "Request", "Resolved", "dump", "load_request", "request_from_experiment", "request_from_tree"]

Words = Sequence[str | Override]

_ROOT = "config.yaml"
_BUILTIN_SECTIONS = ("problem", "tensors", "kernel")
_USERS_NAMES = ("problem", "kernel.params", "tensors")


@dataclass(frozen=True)
class Resolved:
    """Its trees share parts with those of other cases: copy before changing one."""

    config: Config
    tree: Tree
    unresolved: Tree
    choices: dict[str, str]  # the groups that the experiment, the command line or the point chose


@dataclass(frozen=True)
class _Composition:
    tree: Tree
    experiment: Experiment
    choices: dict[str, str]


class Request:
    def __init__(self, source: Path | Experiment | None, words: Words, multirun: bool, groups: Groups) -> None:
        self._groups = groups
        self._current = Path.cwd()
        self._interpolator = Interpolator()
        self._compositions: dict[tuple[object, ...], _Composition] = {}
        self._experiment = read_experiment(source, groups) if isinstance(source, Path) else source

        hydra = HydraSettings()
        typed: dict[str, Override] = {}
        for override in (parse_override(word, groups) if isinstance(word, str) else word for word in words):
            if override.key.split(".")[0].split("/")[0] == "hydra":
                hydra.set(override.key, override.value, groups)
            else:
                typed.pop(override.key, None)
                typed[override.key] = override
        swept = hydra.sweep | {key: item for key, item in typed.items() if isinstance(item.value, Axis)}
        fixed = {key: item.value for key, item in typed.items() if key not in swept}
        self._choices, self._values = self._split(fixed)

        self.typed_keys = {*swept, *fixed}
        self._typed_groups = self._choices | self._split({key: item.value.probes[0] for key, item in swept.items()})[0]
        own = self._own_sweep(swept)
        is_multirun = multirun or next(
            (mode for mode in (hydra.is_multirun, own.is_multirun) if mode is not None), None
        )
        if swept and not is_multirun:
            key = next(iter(swept))
            advice = "Give one" if isinstance(source, Experiment) else "Add -m to sweep them"
            raise ConfigError(f"{key}: several values make a sweep. {advice}, or write {key}=[a,b] for a list.")
        self.skips_own_sweep = bool(own.sweep) and not is_multirun
        if is_multirun:
            swept = {key: item for key, item in own.sweep.items() if not self.sets(key)} | swept
        self.overruled = [key for key in self._experiment_of(self._choices).overruled if not self.sets(key)]
        self._added = [item.key for item in (*typed.values(), *swept.values()) if item.is_addition]
        self.axes: list[Axis] = [item.value for item in swept.values()]
        self.base: Config = self.resolve({}).config
        for _ in self.probes():
            pass

    def probes(self) -> Iterator[Resolved]:
        """The first point, then each other value of each axis in turn: enough to find a misspelt one."""
        yield self.resolve({})
        for axis in self.axes:
            for value in axis.probes[1:]:
                yield self.resolve({axis.key: value})

    def resolve(self, point: Mapping[str, object]) -> Resolved:
        """`point` may set any key or group. Axes that it leaves out take their first value."""
        first = {axis.key: axis.probes[0] for axis in self.axes if axis.key not in point}
        choices, values = self._split(first | dict(point))
        composition = self._compose(self._choices | choices, values.get("kernel.builtin"))
        tree = composition.tree
        for key, value in values.items():
            tree = self._assign(tree, key, value, composition.experiment)
        parents = tuple(f"{key}." for key in values if key not in self.typed_keys)
        for key, value in self._values.items():
            if key.startswith(parents) and value is not ABSENT:  # a file's swept mapping must not undo a typed key
                tree = self._assign(tree, key, value, composition.experiment)
        tree = with_short_forms_expanded(tree)
        resolved = normalised(self._interpolator.resolve(tree))
        return Resolved(build_config(resolved, composition.experiment.folder), resolved, tree, composition.choices)

    def _split(self, settings: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, Any]]:
        choices = {
            key: str(value)
            for key, value in settings.items()
            if key in self._groups.options and not isinstance(value, dict) and value is not ABSENT
        }
        return choices, {key: value for key, value in settings.items() if key not in choices}

    def _experiment_of(self, choices: Mapping[str, str]) -> Experiment:
        if "experiment" not in choices:
            return self._experiment or Experiment(self._current, [{}])
        if self._experiment:
            raise ConfigError(f"experiment={choices['experiment']}: a file is given too. Use one or the other.")
        return read_experiment(self._groups.file("experiment", choices["experiment"]), self._groups, "experiment")

    def _own_sweep(self, swept: Mapping[str, Override]) -> HydraSettings:
        for name in swept["experiment"].value.values if "experiment" in swept else ():
            if self._experiment_of({"experiment": name}).hydra.sweep:
                raise ConfigError(f"experiment={name}: it is a sweep itself, so run it on its own.")
        own = self._experiment_of(self._choices).hydra
        is_named_sweep = "experiment" in self._choices and own.sweep and own.is_multirun is None
        return replace(own, is_multirun=True) if is_named_sweep else own

    def sets(self, key: str) -> bool:
        """Whether the command line sets this key, which then beats any sweep of it in a file."""
        if key in self.typed_keys:
            return True
        group = key.split(".")[0]
        by_group = self._groups.compose({group: self._typed_groups[group]}) if group in self._typed_groups else {}
        return key in leaves(by_group) or any(key in leaves(value, name) for name, value in self._values.items())

    def _compose(self, chosen: dict[str, str], builtin: object) -> _Composition:
        """`builtin` is the point's own, if it has one. Which operation that computes decides the defaults."""
        identity = (*sorted(chosen.items()), str(builtin))
        if identity not in self._compositions:
            experiment = self._experiment_of(chosen)
            tree = self._with_values(experiment, chosen, _ROOT)
            keys = operations_by_builtin().get(str(builtin or select(tree, "kernel.builtin")).lower())
            if keys and keys.defaults != _ROOT:
                tree = self._with_values(experiment, chosen, keys.defaults)
            self._compositions[identity] = _Composition(tree, experiment, experiment.choices | chosen)
        return self._compositions[identity]

    def _with_values(self, experiment: Experiment, chosen: dict[str, str], root: str) -> Tree:
        tree = self._layers(experiment, {group: name for group, name in chosen.items() if group != "experiment"}, root)
        for key, value in self._values.items():
            tree = self._assign(tree, key, value, experiment)
        return tree

    def _layers(self, experiment: Experiment, chosen: dict[str, str], root: str) -> Tree:
        choices = experiment.choices | chosen
        tree = {} if experiment.is_complete else self._groups.compose(choices, root)
        if experiment.has_own_kernel:
            for group in {*choices} & {*_BUILTIN_SECTIONS}:
                if self._groups.file(group, choices[group]).is_relative_to(CONF):
                    raise ConfigError(
                        f"{group}={choices[group]}: this is for the built-ins, and the experiment has a kernel of "
                        f"its own. Set the keys under {group} one by one."
                    )
            tree = {key: value for key, value in tree.items() if key not in _BUILTIN_SECTIONS}
            tree = merge(tree, self._groups.compose(choices))
        own_choices = {group: option for group, option in experiment.choices.items() if group not in chosen}
        tree = merge(experiment.over(tree, self._groups, own_choices), self._groups.compose(chosen))
        return with_short_forms_expanded(tree)

    def _assign(self, tree: Tree, key: str, value: Any, experiment: Experiment) -> Tree:
        if experiment.has_own_kernel and not any(f"{key}.".startswith(f"{added}.") for added in self._added):
            for leaf in leaves(value, key):
                _check_name_exists(tree, leaf)
        if key in self.typed_keys:
            value = from_command_line(value, key, self._current, experiment.folder)
        return assign(tree, key, value)


def _check_name_exists(tree: Tree, key: str) -> None:
    for name, keys in known_operations().items():
        if key.removeprefix("problem.") in keys.claim_reads and select(tree, f"verify.{name}") is not ABSENT:
            return
    for section in _USERS_NAMES:
        if key.startswith(f"{section}."):
            name = key.removeprefix(f"{section}.").split(".")[0]
            names = names if isinstance(names := select(tree, section), dict) else {}
            if name not in names:
                raise ConfigError(
                    f"{section}.{name}: the experiment has no such name. {suggestion(name, names)} "
                    f"To add it, write +{key}=VALUE."
                )


def load_request(
    file: Path | None, overrides: Words = (), multirun: bool = False, config_dirs: Sequence[Path] = ()
) -> Request:
    return Request(file, overrides, multirun, Groups(tuple(Path(folder).resolve() for folder in config_dirs)))


def request_from_experiment(tree: Tree, overrides: Words = ()) -> Request:
    """A request for an experiment that is in no file."""
    return Request(Experiment(Path.cwd(), [tree]), overrides, False, Groups())


def request_from_tree(unresolved: Tree, folder: Path, overrides: Words = ()) -> Request:
    """A request that starts from a recorded one, and takes nothing from today's defaults."""
    return Request(Experiment(folder, [unresolved], is_complete=True), overrides, False, Groups())
