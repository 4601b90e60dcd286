"""What a user's launch compiles: which params are template arguments, and which are macros."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.compiler.program import Build
from pipeline.compiler.stand_ins import is_on_include_path
from pipeline.config.files import locate, resolve
from pipeline.config.names import Names, value_or_text
from pipeline.config.schema import Config, KernelConfig, LaunchConfig
from pipeline.errors import ConfigError, suggestion

_IDENTIFIER = re.compile(r"(?<![\w:.])[A-Za-z_]\w*(?!\w|\s*::)")


def plan_build(
    launch: LaunchConfig, kernel: KernelConfig, config: Config, names: Names, key: str, kernel_key: str
) -> Build:
    source_name = launch.source or kernel.source
    if source_name is None:
        raise ConfigError(f"{kernel_key}.source: this is missing. Name the .cu file.")
    source = locate(source_name, config.folder, f"{key if launch.source else kernel_key}.source")

    if kernel.defines is None:
        # A macro BM would break `template <int BM>` anywhere in the file, whichever launch is being compiled.
        in_entries = {word for entry in _entries(source, kernel, config) for word in _IDENTIFIER.findall(entry)}
        macros = {name: names[name] for name in kernel.params if name not in in_entries and names[name] is not None}
    else:
        macros = _listed_macros(kernel.defines, names, f"{kernel_key}.defines")
    if launch is not kernel and launch.defines is not None:
        macros |= _listed_macros(launch.defines, names, f"{key}.defines")

    include_dirs = tuple(resolve(folder, config.folder) for folder in kernel.include_dirs)
    for folder in include_dirs:
        if not folder.is_dir():
            raise ConfigError(f"{kernel_key}.include_dirs: there is no folder {folder}. Correct or remove it.")
    forced = [kernel.force_include] if isinstance(kernel.force_include, str) else kernel.force_include
    build = Build(
        source,
        _instantiate(entry_of(launch), names, kernel),
        defines=tuple((name, _macro_text(value)) for name, value in macros.items()),
        options=tuple(kernel.options),
        include_dirs=include_dirs,
        force_include=tuple(_forced(header, config.folder) for header in forced),
        compiler=kernel.compiler or "nvrtc",
        is_launcher=bool(launch.launcher),
    )
    for header in build.force_include:
        if not is_on_include_path(header, build):
            raise ConfigError(
                f"{kernel_key}.force_include: there is no file {header} in {config.folder}, or on the include path. "
                f"Add its folder to {kernel_key}.include_dirs."
            )
    return build


def _forced(header: str, folder: Path) -> Path:
    """A name that is no file from the experiment's folder stays relative, and is looked for as an #include is."""
    return path if (path := resolve(header, folder)).is_file() else Path(header)


def entry_of(launch: LaunchConfig) -> str:
    return launch.for_each.functor if launch.for_each else launch.entry or launch.launcher or ""


def _entries(source: Path, kernel: KernelConfig, config: Config) -> Iterator[str]:
    """Every entry that the case takes from this source, those of the reference kernel and the baselines too."""
    for owner in (kernel, config.kernel, config.verify.kernel, *config.baselines.values()):
        for launch in (owner.launches or [owner]) if owner else ():
            name = launch.source or (owner and owner.source) or config.kernel.source
            if name and resolve(name, config.folder) == source:
                yield entry_of(launch)


def _instantiate(entry: str, names: Names, kernel: KernelConfig) -> str:
    function, bracket, arguments = entry.strip().partition("<")
    if function in kernel.params and isinstance(names[function], str):
        function = names[function]

    def substitute(word: re.Match[str]) -> str:
        value = names.get(word[0], word[0])
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return str(value).lower() if isinstance(value, bool) else str(value)

    return function + bracket + _IDENTIFIER.sub(substitute, arguments)


def _listed_macros(defines: dict[str, Any] | list[str], names: Names, key: str) -> dict[str, Any]:
    if isinstance(defines, dict):
        return {name: value_or_text(value, names, f"{key}.{name}") for name, value in defines.items()}
    for name in defines:
        if name not in names:
            raise ConfigError(
                f"{key}: `{name}` is not in problem or kernel.params. {suggestion(name, names)} "
                "To give a macro its own value, write defines: {NAME: 1}."
            )
    return {name: names[name] for name in defines}


def _macro_text(value: Any) -> str:
    if value is None:
        return "1"  # as -DNAME does
    return str(int(value) if isinstance(value, bool) else value)
