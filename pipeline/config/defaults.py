"""Composition: Hydra expands the defaults lists, and OmegaConf merges what they name.

`hydra.compose` would also read the files itself, without our limits and leniencies, and compose Hydra's own config
in a global each time. So these are its two steps, called directly; the tests hold them to its answer.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.default_element import ConfigDefault, ResultDefault
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from omegaconf import ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.tree import Tree, assign, map_text
from pipeline.config.yaml_text import parse, read_text
from pipeline.errors import ConfigError, suggestion

MAX_ENTRIES = 100
REFERENCE = re.compile(r"\$\{[\w.]+\}")  # an interpolation that is one key and nothing more

_PACKAGE_HEADER = re.compile(r"(?:\s*#[^\r\n]*+)*?\s*#\s*@package +(?!_group_)(\S+)")
_INSTEAD = {
    r"hydra.(run|sweep|output)\b": "Use output.path.",
    r"hydra.launcher": "Use sweep.launcher: local, submitit or ray.",
    r"hydra.sweeper": "Use sweep.search for a search, and hydra.sweeper.params for what to sweep.",
    r"hydra.searchpath": "Use --config-dir.",
}


@dataclass(frozen=True)
class Source:
    """What a name in a defaults list stands for."""

    values: Tree = field(default_factory=dict)
    defaults: list[Any] = field(default_factory=list)
    package: str | None = None
    file: Path | None = None

    def under(self, package: str | None) -> Tree:
        return assign({}, package, self.values) if package else self.values


def read_source(file: Path) -> Source:
    values = parse(text := read_text(file), str(file))
    if not isinstance(values := {} if values is None else values, dict):
        raise ConfigError(f"{file}: an experiment is a YAML mapping with keys such as problem, tensors and kernel.")
    defaults = values.pop("defaults", None) or []
    defaults = defaults if isinstance(defaults, list) else [defaults]
    for entry in defaults:
        for name in entry if isinstance(entry, dict) else [str(entry)]:
            if own_key := re.fullmatch(r"(?:\w+ +)*/?(hydra(/.*)?)", name):
                raise unsupported(own_key[1])
    return Source(values, defaults, header[1] if (header := _PACKAGE_HEADER.match(text)) else None, file)


def unsupported(key: str) -> ConfigError:
    advice = next((text for start, text in _INSTEAD.items() if re.match(start, key)), "")
    return ConfigError(
        f"{key}: not supported; of Hydra's own keys, only hydra.sweeper.params and hydra.mode are. {advice}"
    )


def find(name: str, folders: Iterable[Path]) -> Path | None:
    files = (folder / f"{name}{suffix}" for folder in folders for suffix in (".yaml", ".yml", ""))
    return next((file for file in files if file.suffix in (".yaml", ".yml") and file.is_file()), None)


def expand(
    primary: str, load: Callable[[str], Source | None], origin: object, known: Sequence[str] = ()
) -> list[tuple[ResultDefault, Source]]:
    """Everything that `primary` takes in, from weakest to strongest. `known` names are offered for a missing one."""
    repository = _Repository(load)
    try:
        entries = create_defaults_list(repository, primary, [], prepend_hydra=False, skip_missing=False).defaults
    except (HydraException, OmegaConfBaseException, ValueError, OSError) as error:
        cause = " ".join(str(error).partition("\nConfig search path")[0].split()).removeprefix(f"In '{primary}': ")
        if isinstance(error, MissingConfigException):
            cause += " There is no such file beside the one that names it, or under a --config-dir. "
            cause += suggestion(str(error.missing_cfg_file), known) if known else ""
        raise ConfigError(f"{origin}: defaults: {cause}") from None
    return [(entry, repository.loaded[str(entry.config_path)]) for entry in entries]


def merged(trees: Sequence[Tree], origin: object) -> Tree:
    """Merging onto an interpolation resolves it, with no limit. So OmegaConf sees only those that name one key."""
    if len(trees) < 2:
        return trees[0] if trees else {}
    hidden = map_text(list(trees), lambda text, _: text if REFERENCE.fullmatch(text) else text.replace("${", "$\0{"))
    try:
        tree = OmegaConf.to_container(OmegaConf.unsafe_merge(*hidden))
    except (OmegaConfBaseException, TypeError) as error:
        raise ConfigError(f"{origin}: a list and a mapping cannot be merged. {' '.join(str(error).split())}") from None
    return map_text(tree, lambda text, _: text.replace("$\0{", "${"))


class _Repository(ConfigRepository):
    def __init__(self, load: Callable[[str], Source | None]) -> None:
        self.sources = []
        self.loaded: dict[str, Source] = {}
        self._load = load
        self._loads: Counter[Path | None] = Counter()

    def config_exists(self, config_path: str) -> bool:
        return True  # asked only of the primary config

    def load_config(self, config_path: str) -> ConfigResult | None:
        if not (source := self.loaded.get(config_path) or self._load(config_path)):
            return None
        self.loaded[config_path] = source
        self._loads[source.file and source.file.resolve()] += 1
        if self._loads.total() > 2 * MAX_ENTRIES:  # Hydra loads each entry twice, and follows a cycle for ever
            files = " and ".join(file.name for file, count in self._loads.items() if file and count > 2)
            raise ValueError(
                f"a cycle{files and f' through {files}'}, or more than the limit of {MAX_ENTRIES} entries. "
                "A file cannot extend itself, or one that extends it."
            )
        defaults = self._create_defaults_list(config_path, ListConfig(source.defaults))
        for entry in defaults:
            if isinstance(entry, ConfigDefault) and (path := str(entry.path)).startswith("optional "):
                entry.path, entry.optional = path.removeprefix("optional "), True
        return ConfigResult("kernelbed", config_path, OmegaConf.create(), {"package": source.package}, defaults)
