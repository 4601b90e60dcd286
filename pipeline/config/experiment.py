"""An experiment: a user's file or one chosen by experiment=NAME, with the files that it extends."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

from pipeline.config.defaults import Source, expand, find, merged, read_source
from pipeline.config.groups import Groups
from pipeline.config.hydra_keys import HydraSettings
from pipeline.config.paths import from_base
from pipeline.config.schema import Config
from pipeline.config.tree import ABSENT, Tree, leaves, merge, select
from pipeline.config.typed import keys_of
from pipeline.errors import ConfigError, suggestion
from pipeline.resources import CONF

Layer = Tree | tuple[str, str]  # a file's values, or a group and its option

_GROUP_ENTRY = re.compile(r"((?:optional +|override +)*)/?([\w-]+)/?")
_CHOICE = re.compile(r"(override )?([\w-]+)=(.*)")  # the name that stands for a chosen option in a defaults list


@dataclass(frozen=True)
class Experiment:
    folder: Path  # what its relative paths start from
    layers: list[Layer]  # from weakest to strongest
    choices: dict[str, str] = field(default_factory=dict)
    hydra: HydraSettings = field(default_factory=HydraSettings)
    overruled: list[str] = field(default_factory=list)  # keys where Hydra would have let a group beat the file
    is_complete: bool = False  # a recorded request, which takes nothing from today's defaults

    def over(self, tree: Tree, groups: Groups, choices: Mapping[str, str]) -> Tree:
        """Its values over `tree`, which holds its groups. One among `choices` also beats the files before its own."""
        kept = [layer for layer in self.layers if isinstance(layer, dict) or layer in choices.items()]
        layers = dropwhile(lambda layer: isinstance(layer, tuple), kept)
        first, *rest = [layer if isinstance(layer, dict) else groups.compose(dict([layer])) for layer in layers]
        trees = [merge(tree, first), *rest]  # OmegaConf would answer a file's ??? with our default
        return merged([*map(with_short_forms_expanded, trees[:-1]), trees[-1]], "defaults")

    @cached_property
    def has_own_kernel(self) -> bool:
        def has(key: str) -> bool:
            found = (select(layer, key) for layer in reversed(self.layers))
            return next((value for value in found if value is not ABSENT), None) not in (None, [])

        own = (
            "operation",
            *(f"kernel.{key}" for key in ("source", "launches", "entry", "for_each", "python", "launcher")),
        )
        return not has("kernel.builtin") and any(map(has, own))


def with_short_forms_expanded(tree: Tree) -> Tree:
    """`init: uniform` on a tensor means `init: {kind: uniform}`."""
    for name, tensor in tensors.items() if isinstance(tensors := tree.get("tensors"), dict) else ():
        if isinstance(tensor, dict) and isinstance(kind := tensor.get("init"), str) and "${" not in kind:
            tree = merge(tree, {"tensors": {name: {"init": {"kind": kind}}}})
    return tree


def read_experiment(file: Path, groups: Groups, group: str = "") -> Experiment:
    """`group` is the one that the file was chosen from, whose other options count as beside it."""
    folder = file.absolute().parent.resolve()
    hydra = HydraSettings()
    choices: dict[str, str] = {}
    layers: list[Layer] = []
    in_hydras_order: list[Layer] = []
    own_values: dict[str | None, Tree] = {}
    for entry, source in _Files(file, groups, group).expanded():
        if source.file:
            rebase = partial(from_base, home=source.file.parent.resolve(), folder=folder)
            values = own_values[entry.config_path] = rebase(source.under(entry.package), "")
            hydra.set("hydra", values.pop("hydra", {}), groups, rebase)
            layers.append(values)
            in_hydras_order.append(values)
        elif choice := _CHOICE.fullmatch(str(entry.config_path)):
            is_override, name, option = choice.groups()
            choices[name] = option
            if not is_override:  # as in Hydra, an override takes the place of the default option, under every file
                chooser = own_values.get(entry.parent)
                place = next((index for index, layer in enumerate(layers) if layer is chooser), len(layers))
                layers.insert(place, (name, option))
                in_hydras_order.append((name, option))
    choices = {name: option for name, option in choices.items() if option}
    if "experiment" in hydra.sweep:
        raise ConfigError(f"{file}: an experiment cannot sweep experiments. Use -m experiment=A,B.")
    for key in (key for values in own_values.values() for key in values):
        if key not in groups.options and (advice := suggestion(key, ["hydra", "defaults"])).startswith("Did"):
            raise ConfigError(f"{key}: no such key. {advice}")
    experiment = Experiment(folder, layers, choices, hydra)
    if layers == in_hydras_order:
        return experiment
    ours, hydras = (each.over({}, groups, choices) for each in (experiment, Experiment(folder, in_hydras_order)))
    return replace(experiment, overruled=[key for key in leaves(ours) if select(ours, key) != select(hydras, key)])


class _Files:
    """Gives Hydra each file with its leniencies spelt out: a word for a section, a choice with no `override`."""

    def __init__(self, file: Path, groups: Groups, group: str) -> None:
        self._file = file
        self._groups = groups
        self._primary = f"{group}/_file_" if group else "_file_"
        home = file.parents[1] if group else file.parent
        self._folders = [home, *reversed(groups.config_dirs), CONF, Path("/")]
        for name in groups.options.keys() - {"experiment"}:
            groups.add(home / name)

    def expanded(self) -> list[Any]:
        others = (file for file in self._file.parent.glob("*.y*ml") if file != self._file)
        beside = (os.path.relpath(file.with_suffix(""), self._folders[0]) for file in others)
        known = (*beside, *(f"/experiment/{name}" for name in self._groups.options["experiment"]))
        return expand(self._primary, self._load, self._file, known)

    def _load(self, name: str) -> Source | None:
        if not (file := self._file if name == self._primary else find(name, self._folders)):
            return Source() if _CHOICE.fullmatch(name) else None
        source = read_source(file)
        if file is self._file and not (source.values or source.defaults):
            raise ConfigError(f"{file}: an experiment is a YAML mapping with keys such as problem, tensors and kernel.")
        # Hydra would put sub/base.yaml under the key `sub`, which only the name of a section can mean.
        is_whole = "/" in name and name.partition("/")[0] not in keys_of(Config)
        package = source.package or ("_global_" if is_whole else None)
        if package != "_global_" and (package or "/" in name):
            return source
        values = {key: value for key, value in source.values.items() if value is not None}
        words = {group: values.pop(group) for group in self._groups.options if isinstance(values.get(group), str)}
        entries = [each for entry in source.defaults for each in self._entries(entry, file, words)]
        entries += [] if "_self_" in entries else ["_self_"]
        overrides = [entry for entry in entries if isinstance(entry, dict) and "override " in next(iter(entry))]
        entries = [entry for entry in entries if entry not in overrides]
        own = entries.index("_self_")
        entries[own:own] = self._entries(words, file, {})
        return Source(values, [*entries, *overrides], package, file)

    def _entries(self, entry: Any, file: Path, words: Mapping[str, str]) -> Iterator[Any]:
        if not isinstance(entry, dict):
            is_root = entry == "/config" or (entry == "config" and find(entry, [file.parent]) in (None, file))
            yield from [] if is_root else [entry]  # conf/config.yaml lies under every file already
            return
        for key, option in entry.items():
            if not (match := _GROUP_ENTRY.fullmatch(key)) or isinstance(option, list):
                yield {key: option}
                continue
            keywords, group = match.groups()
            self._groups.add(file.absolute().parent / group)
            if group in words or ("optional" in keywords and str(option) not in self._groups.options.get(group, ())):
                continue
            if option is None and group not in keys_of(Config):
                yield f"/override {group}="
                continue
            self._groups.file(group, option)
            override = "override " if "override" in keywords else ""
            yield f"/experiment/{option}" if group == "experiment" else f"/{override}{group}={option}"
