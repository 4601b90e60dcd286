"""A recorded case made ready to run again, with its files rebuilt in a temporary folder."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.config.files import file_digest
from pipeline.config.interpolation import reads_outside
from pipeline.config.paths import map_paths
from pipeline.config.request import Request, Resolved, request_from_tree
from pipeline.config.schema import Config
from pipeline.config.tree import ABSENT, Tree, assign, select
from pipeline.config.yaml_text import parse
from pipeline.errors import ConfigError
from pipeline.results.blobs import plain_storage
from pipeline.results.reader import Results
from pipeline.results.record import CaseRecord, StoredTensor
from pipeline.sweep.identity import SHIPPED, short_hash

_OF_THAT_RUN_ONLY = ("output.path", "output.resume", "sweep", "device.ids")
_ABSOLUTE_INCLUDE = re.compile(r'(#\s*include\s*["<])(/[^">]+)')
_ABSOLUTE_OPTION = re.compile(r"^((?:-I|-isystem|-include|--include-path|--pre-include)?[= ]*)(/.*)")


class Rebuilder:
    """Each set of sources gets a folder that stands for `/`, so `..` and absolute paths stay inside it."""

    def __init__(self, results: Results, scratch: Path, overrides: Sequence[str]) -> None:
        self._results = results
        self._scratch = scratch
        self._overrides = overrides

    def rebuild(self, record: CaseRecord) -> Resolved:
        request = self.request(record)
        return request.resolve(self.outside_data(record, request.base))

    def request(self, record: CaseRecord) -> Request:
        """Writes its sources. Its data files may be missing."""
        origin = f"{self._results.path}, case {record.case}"
        resolved, request = parse(record.config, origin), parse(record.request, origin)
        if not (isinstance(resolved, dict) and isinstance(request, dict)):
            raise ConfigError(f"{origin}: it holds no config.")
        request = _with_environment_pinned(request, resolved)
        for key in _OF_THAT_RUN_ONLY:
            request = request if select(request, key) is ABSENT else assign(request, key, ABSENT)

        mirror = self._mirror(record)
        try:
            mirror.write_sources(record.sources, resolved)
            for name in str(record.outcome.metrics.get("files_read", "")).splitlines():
                if (found := self._find(name, record, mirror.home)) and not (link := mirror.place(name)).exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(found)
        except (OSError, ValueError) as error:
            raise ConfigError(f"{origin}: its sources cannot be rebuilt: {error}.") from None
        return request_from_tree(mirror.moved(request), mirror.place("."), self._overrides)

    def outside_data(self, record: CaseRecord, config: Config) -> dict[str, Any]:
        """Points each key that named a data file at that file if it is unchanged, else at the stored tensor."""
        mirror = self._mirror(record)
        names = {mirror.place(name): name for name in record.data_files}

        def recorded_name(path: str | None) -> str | None:
            return names.get(Path(os.path.normpath(config.folder / (path or ""))))

        point: dict[str, Any] = {}
        for tensor_name, tensor in config.tensors.items():
            is_written = tensor.role not in (None, "input") or tensor_name in record.outcome.verification
            initial = record.outcome.tensors.get(tensor_name)
            if is_written:
                check = record.outcome.verification.get(tensor_name)
                initial = check.tensors.get("initial") if check else None
            key = f"tensors.{tensor_name}.init" if tensor.init else "init"
            is_filled = tensor.init or tensor.role == "inout" or not is_written
            if not is_filled or not (name := recorded_name((tensor.init or config.init).path)):
                continue
            if found := self._find(name, record, mirror.home):
                point[f"{key}.path"] = str(found)
            elif initial:
                saved = self._save_stored(initial)
                point[f"tensors.{tensor_name}.init"] = {"kind": "file", "path": str(saved), "dataset": None}
            else:
                raise _missing(key, name, record)
        for tensor_name, stored in config.verify.stored.items() if config.verify.enabled else ():
            if name := recorded_name(stored.path):
                if not (found := self._find(name, record, mirror.home)):
                    raise _missing(f"verify.stored.{tensor_name}", name, record)
                point[f"verify.stored.{tensor_name}.path"] = str(found)
        return point

    def _mirror(self, record: CaseRecord) -> "_Mirror":
        home = Path("/", str(record.provenance.get("folder", "")))
        return _Mirror(self._scratch / short_hash([str(home), record.sources, record.data_files]), home)

    def _find(self, name: str, record: CaseRecord, home: Path) -> Path | None:
        nearby = (Path.cwd(), self._results.path.absolute().parent)
        for path in (home / name, *(folder / tail for folder in nearby for tail in (name, Path(name).name))):
            if os.access(path, os.R_OK) and path.is_file() and file_digest(path) == record.data_files[name]:
                return path
        return None

    def _save_stored(self, stored: StoredTensor) -> Path:
        path = self._scratch / f"{short_hash(stored.blob)}.npy"
        if not path.exists():
            value_type = plain_storage(stored.storage)
            if not math.prod(stored.shape):
                np.save(path, np.empty(stored.shape, value_type))
                return path
            values, start = np.lib.format.open_memmap(path, "w+", value_type, stored.shape).reshape(-1), 0
            for slab in self._results.tensor_slabs(stored):
                values[start : start + slab.size] = slab.reshape(-1)
                start += slab.size
        return path


class _Mirror:
    def __init__(self, root: Path, home: Path) -> None:
        self.root = root
        self.home = home  # the folder that the recorded paths start from

    def _original(self, path: str | Path) -> Path:
        return Path(os.path.normpath(self.home / path))  # `..` stops at /

    def place(self, path: str | Path) -> Path:
        return self.root.joinpath(*self._original(path).parts[1:])

    def moved(self, config: Tree) -> Tree:
        baselines = (f"baselines.{name}.options" for name in config.get("baselines") or ())
        for key in ("kernel.options", "verify.kernel.options", *baselines):
            if isinstance(options := select(config, key), list):
                config = assign(config, key, [_ABSOLUTE_OPTION.sub(self._moved_match, str(word)) for word in options])
        return map_paths(config, self._moved_path)

    def _moved_match(self, match: re.Match[str]) -> str:
        return f"{match[1]}{self.place(match[2])}"

    def _moved_path(self, path: str, key: str) -> str:
        if path.startswith("${"):
            return path
        return os.path.relpath(self.place(os.path.expanduser(path)), self.place("."))  # noqa: PTH111

    def write_sources(self, sources: dict[str, str], config: Tree) -> None:
        configured: dict[str, str] = {}
        map_paths(config, lambda path, key: configured.setdefault(key, path))
        places = {name: self.place(name) for name in sources if not name.startswith(SHIPPED)}
        shipped = {name: name.removeprefix(SHIPPED) for name in sources if name.startswith(SHIPPED)}
        # A shipped experiment names its source by a path, which shows where the kernels/ folder was.
        for path in (str(self._original(path)) for path in configured.values()):
            for kernels in (path.removesuffix(tail) for tail in shipped.values() if path.endswith(f"/kernels/{tail}")):
                places |= {name: self.place(Path(kernels, tail)) for name, tail in shipped.items()}

        texts = {place: sources[name] for name, place in places.items()}

        def moved_include(match: re.Match[str]) -> str:
            return self._moved_match(match) if self.place(match[2]) in texts else match[0]

        for folder in (".", *(path for key, path in configured.items() if "include_dirs" in key)):
            self.place(folder).mkdir(parents=True, exist_ok=True)
        for place, text in texts.items():
            if not place.is_file():
                place.parent.mkdir(parents=True, exist_ok=True)
                place.write_text(_ABSOLUTE_INCLUDE.sub(moved_include, text), "utf-8", "replace")
        # A source that was reached through a linked folder is recorded under its real one.
        for named in (self.place(path) for key, path in configured.items() if key.endswith("source")):
            real = [place for place in texts if place.name == named.name]
            if len(real) == 1 and not os.path.lexists(named.parent):
                named.parent.parent.mkdir(parents=True, exist_ok=True)
                named.parent.symlink_to(real[0].parent)


def _with_environment_pinned(request: Any, resolved: Any) -> Any:
    """A value that came from the clock, an environment variable or a user's resolver keeps what it was."""
    if isinstance(request, dict) and isinstance(resolved, dict):
        return {key: _with_environment_pinned(value, resolved.get(key)) for key, value in request.items()}
    if isinstance(request, list) and isinstance(resolved, list):
        return [_with_environment_pinned(*pair) for pair in zip(request, resolved, strict=False)]
    return resolved if isinstance(request, str) and reads_outside(request) else request


def _missing(key: str, name: str, record: CaseRecord) -> ConfigError:
    return ConfigError(
        f"{key}.path: case {record.case} read {name} (SHA-256 {record.data_files[name]}), which is gone or changed, "
        f"and the results file does not hold its values. Put it beside the results file, or give {key}.path=FILE."
    )
