"""Config groups, composed by Hydra."""

import threading
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from pipeline.config.tree import Tree
from pipeline.config.yaml_text import read_file
from pipeline.errors import ConfigError, suggestion
from pipeline.resources import CONF

_HYDRA_IS_GLOBAL = threading.Lock()


class Groups:
    """The shipped groups, and those in the folders given by --config-dir."""

    def __init__(self, config_dirs: tuple[Path, ...] = ()) -> None:
        self.config_dirs = config_dirs
        self.options: dict[str, dict[str, Path]] = {"experiment": {}}
        for root in (CONF, *config_dirs):
            if not root.is_dir():
                raise ConfigError(f"--config-dir: {root} is not a folder.")
            for file in sorted(root.glob("*/*.yaml")):
                known = self.options.setdefault(file.parent.name, {})
                if known.setdefault(file.stem, file) != file and file.parent.name == "experiment":
                    known[file.stem] = file

    def file(self, group: str, option: object) -> Path:
        if group not in self.options:
            raise ConfigError(f"{group}: no such group. {suggestion(group, self.options)}")
        if (file := self.options[group].get(str(option))) is None:
            raise ConfigError(f"{group}={option}: no such option. {suggestion(str(option), self.options[group])}")
        return file

    def compose(self, choices: Mapping[str, str], root: str | None) -> Tree:
        """The root config with these choices; or with no root, what the choices alone set."""
        files = [self.file(group, option) for group, option in choices.items()]
        own_files = tuple(repr(read_file(file)) for file in files if not file.is_relative_to(CONF))
        overrides = tuple(
            f"{'' if root and (CONF / group).is_dir() else '+'}{group}='{option}'"
            for group, option in sorted(choices.items())
        )
        return _compose(root, overrides, self.config_dirs, own_files)


@lru_cache(maxsize=1024)
def _compose(root: str | None, overrides: tuple[str, ...], folders: tuple[Path, ...], contents: object) -> Tree:
    """`contents` is part of the cache's key, so that an edited file is composed again."""
    import yaml
    from hydra import compose, initialize_config_dir
    from hydra.core.global_hydra import GlobalHydra
    from hydra.core.override_parser.types import Quote, QuotedString
    from hydra.errors import HydraException
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    search_path = ",".join(QuotedString(f"file://{folder}", Quote.single).with_quotes() for folder in folders)
    with _HYDRA_IS_GLOBAL:
        callers_hydra = GlobalHydra.instance().hydra
        GlobalHydra.instance().clear()
        try:
            with initialize_config_dir(str(CONF), version_base="1.3"):
                composed = compose(root, [*overrides, *([f"hydra.searchpath=[{search_path}]"] if folders else [])])
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise ConfigError(f"{' '.join(overrides)}: {error.__cause__ or error}") from None
        finally:
            GlobalHydra.instance().hydra = callers_hydra
    tree = OmegaConf.to_container(composed)
    assert isinstance(tree, dict)
    return {str(key): value for key, value in tree.items()}
