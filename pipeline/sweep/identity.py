"""What makes two cases the same: config, sources, data files and device model, wherever the folder is."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pipeline.compiler.program import Build
from pipeline.compiler.sources import source_files
from pipeline.config.files import file_digest
from pipeline.config.paths import map_paths
from pipeline.config.tree import ABSENT, assign, select
from pipeline.device.launch import Launch
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError
from pipeline.operations.plan import Plan
from pipeline.resources import KERNELS

SHIPPED = "kernelbed:"  # starts the name of a source from kernels/
HOW_IT_IS_RUN = ("output", "sweep")
_ONLY_LIMITS = ("kernel.compile_timeout_s", "verify.kernel.compile_timeout_s", "verify.timeout_s")
# Keys that version 1 files lack. At its default each is left out, so that those files still resume.
_ADDED_KEYS: dict[str, Any] = {
    "operation": None,
    "instruments": [],
    "timing.kernel_time": True,
    "profile.counters": False,
    "profile.metrics": [],
    "profile.energy": False,
    "profile.window_s": 2,
    "profile": {},
    "verify.check": None,
    "verify.arrays": "numpy",
    "verify.thorough": "auto",
    "verify.strict": False,
    "verify.sanitizer": "host",
    "verify.sanitizer_budget": 12_000_000,
    "kernel.python": None,
    "kernel.compiler": "nvrtc",
    "kernel.launcher": None,
    "kernel.arrays": "numpy",
    "baselines": {},
}
_ID_LENGTH = 16


@dataclass(frozen=True)
class Inputs:
    """The files that a case reads, by their path from the config's folder."""

    sources: dict[str, str] = field(default_factory=dict)  # text
    data_files: dict[str, str] = field(default_factory=dict)  # SHA-256
    builds: dict[Build, dict[Path, str]] = field(default_factory=dict)  # the very text that is to be compiled
    variant: tuple[object, ...] = ()  # what a built-in chose, which the config does not say
    files_read: tuple[str, ...] = ()  # the data files that only running the case showed


def read_inputs(plan: Plan, folder: Path) -> Inputs:
    builds = {build: source_files(build) for build in plan.builds}
    texts = {path: text for files in builds.values() for path, text in files.items()}
    try:
        texts |= {path: path.read_text(encoding="utf-8-sig", errors="replace") for path in plan.python_files}
        digests = {path: file_digest(path) for path in plan.data_files}
    except OSError as error:
        raise ConfigError(f"{error.filename}: {error.strerror}. Paths start from {folder}.") from None
    return Inputs(
        {_name(path, folder): text for path, text in texts.items()},
        {_name(path, folder): digest for path, digest in digests.items()},
        builds,
        tuple(map(_variant, plan.subject.launches)) if plan.config.kernel.builtin else (),
    )


def slot_id(tree: Mapping[str, Any], folder: Path, facts: DeviceFacts) -> str:
    deciding = {key: value for key, value in tree.items() if key not in HOW_IT_IS_RUN}
    for key in _ONLY_LIMITS:
        deciding = deciding if select(deciding, key) is ABSENT else assign(deciding, key, ABSENT)
    for key, default in _ADDED_KEYS.items():
        deciding = assign(deciding, key, ABSENT) if select(deciding, key) == default else deciding
    deciding["device"] = {"model": facts.name, "arch": facts.arch, "timeout_s": tree.get("device", {}).get("timeout_s")}
    return short_hash(map_paths(deciding, lambda path, _: _name(folder / path, folder)))


def case_id(slot: str, inputs: Inputs) -> str:
    sources = {name: _text_digest(text) for name, text in inputs.sources.items()}
    return short_hash([slot, sources, inputs.data_files, *inputs.variant])


def with_files_read(inputs: Inputs, digests: Mapping[Path, str], folder: Path) -> Inputs:
    named = {_name(path, folder): digest for path, digest in digests.items()}
    unknown = {name: digest for name, digest in sorted(named.items()) if name not in inputs.sources | inputs.data_files}
    return replace(inputs, data_files=inputs.data_files | unknown, files_read=tuple(unknown))


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:_ID_LENGTH]


def _variant(launch: Launch) -> object:
    return launch.build.entry, launch.build.defines, launch.grid, launch.block, launch.cluster, launch.shared_bytes


@lru_cache(4096)
def _name(path: Path, folder: Path) -> str:
    path = Path(os.path.normpath(path))
    if path.is_relative_to(KERNELS):
        return SHIPPED + path.relative_to(KERNELS).as_posix()
    return os.path.relpath(path, folder)


@lru_cache(1024)
def _text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
