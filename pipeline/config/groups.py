"""Config groups: their options, and what a choice of them sets."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.config.defaults import Source, expand, find, merged, read_source
from pipeline.config.tree import Tree
from pipeline.errors import ConfigError, suggestion
from pipeline.resources import CONF

_PRIMARY = "_choices_"


class Groups:
    """The shipped groups, those in the folders given by --config-dir, and those beside a file that names them."""

    def __init__(self, config_dirs: tuple[Path, ...] = ()) -> None:
        self.config_dirs = config_dirs
        self.options: dict[str, dict[str, Path]] = {}
        self._composed: dict[object, Tree] = {}
        for root in (CONF, *config_dirs):
            if not root.is_dir():
                raise ConfigError(f"--config-dir: {root} is not a folder.")
            for folder in sorted(root.glob("*/")):
                self.add(folder)

    def add(self, folder: Path) -> None:
        """An experiment replaces a known one of its name, and any other option gives way."""
        for file in sorted(folder.glob("*.yaml")):
            known = self.options.setdefault(folder.name, {})
            known[file.stem] = file if folder.name == "experiment" else known.get(file.stem, file)

    def file(self, group: str, option: object) -> Path:
        if group not in self.options:
            raise ConfigError(f"{group}: no such group. {suggestion(group, self.options)}")
        if (file := self.options[group].get(str(option))) is None:
            raise ConfigError(f"{group}={option}: no such option. {suggestion(str(option), self.options[group])}")
        return file

    def compose(self, choices: Mapping[str, str], root: str | None = None) -> Tree:
        """What the choices set. With `root`, that is over conf/config.yaml, whose sections give way to that file's,
        and over the default options of its groups."""
        identity = (*sorted(choices.items()), root)
        if identity not in self._composed:
            self._composed[identity] = self._compose(dict(sorted(choices.items())), root)
        return self._composed[identity]

    def _compose(self, choices: dict[str, str], root: str | None) -> Tree:
        folders = [CONF, *self.config_dirs, *(self.file(*choice).parents[1] for choice in choices.items())]
        primary = read_source(CONF / "config.yaml")
        values = primary.values | read_source(CONF / root).values if root else {}
        usual = {group: option for entry in primary.defaults if entry != "_self_" for group, option in entry.items()}
        defaults: list[Any] = ["_self_"]
        defaults += [{group: usual.get(group) if root else None} for group in usual | choices]
        defaults += [{f"override {group}": option} for group, option in choices.items()]

        def load(name: str) -> Source | None:
            if name == _PRIMARY:
                return replace(primary, values=values, defaults=defaults)
            return read_source(file) if (file := find(name, folders)) else None

        origin = " ".join(f"{group}={option}" for group, option in choices.items())
        tree = merged([source.under(entry.package) for entry, source in expand(_PRIMARY, load, origin)], origin)
        return {key: value for key, value in tree.items() if key != "hydra"}
