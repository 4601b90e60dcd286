"""Reading a kernel's source and the headers it includes. The compilers see this text, and never the files."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG

from pipeline.compiler.directives import define_lines, includes, possible_headers
from pipeline.compiler.options import sort_options
from pipeline.compiler.program import Build
from pipeline.errors import ConfigError
from pipeline.resources import KERNELS

INCLUDE = KERNELS.resolve() / "include"
_LARGEST_FILE = 16 << 20
_COARSEST_CLOCK_NS = 2_000_000_000  # two edits this close together may leave a file with the same times
_MOST_SNAPSHOTS = 1024

_Stamp = tuple[int, int, int, int] | None


@dataclass(frozen=True)
class _Snapshot:
    files: dict[Path, str]
    stamps: dict[str, _Stamp]  # of every path that was tried, so that a new file that shadows a header is seen
    taken_ns: int

    def is_current(self) -> bool:
        return all(
            _stamp(path) == stamp and (stamp is None or stamp[0] + _COARSEST_CLOCK_NS < self.taken_ns)
            for path, stamp in self.stamps.items()
        )


_snapshots: dict[tuple, _Snapshot] = {}


def source_files(build: Build) -> dict[Path, str]:
    """The source first, then each header of ours or the user's that any preprocessor branch includes."""
    if build.options:
        build = sort_options(build)
    place = (*(path.absolute() for path in (build.source, *build.include_dirs)), build.force_include)
    snapshot = _snapshots.get(place) or _snapshots.get((place, build.defines))
    if snapshot is None or not snapshot.is_current():
        snapshot = _take_snapshot(build)
        if len(_snapshots) >= _MOST_SNAPSHOTS:
            _snapshots.clear()
        _snapshots.pop(place, None)
        _snapshots[(place, build.defines) if _has_computed_include(snapshot.files) else place] = snapshot
    return dict(snapshot.files)


def _has_computed_include(files: Mapping[Path, str]) -> bool:
    return any(include.is_computed for text in files.values() for include in includes(text))


def normal(path: Path) -> Path:
    """One spelling for a file. Its own name is kept even if it is a link, as its includes start beside the link."""
    return path.parent.resolve() / path.name


def is_library(path: Path, build: Build) -> bool:
    """One of our headers, or one in the user's own copy of a library that is written for NVRTC."""
    copies = (folder / name for folder in build.include_dirs for name in ("cub", "cuda", "cute", "cutlass", "thrust"))
    return path.is_relative_to(INCLUDE) or any(path.is_relative_to(folder.resolve()) for folder in copies)


def find_header(operand: str, includer: Path, build: Build, locate: Callable[[Path], Path | None]) -> Path | None:
    """The file that `#include operand` means, unless it is left to the libraries. `locate` gives its normal path."""
    beside = (includer.parent,) if operand[0] == '"' else ()
    name = operand[1:-1].replace("\\", "/")
    return next(filter(None, (locate(folder / name) for folder in (*beside, *build.include_dirs, INCLUDE))), None)


def operands(text: str, build: Build, texts: Iterable[str]) -> Iterable[str]:
    """What a file's includes name, with computed ones expanded by the macros in `texts`."""
    for include in includes(text):
        if include.is_computed:
            yield from possible_headers(include.operand, [define_lines(build.defines), *texts])
        else:
            yield include.operand


def _take_snapshot(build: Build) -> _Snapshot:
    snapshot = _Snapshot({}, {}, time.time_ns())
    files = snapshot.files

    def locate(path: Path) -> Path | None:
        return normal(path) if snapshot.stamps.setdefault(str(path), _stamp(str(path))) else None

    def visit(path: Path) -> None:
        for operand in operands(files[path], build, list(files.values())):
            if (header := find_header(operand, path, build, locate)) and header not in files:
                files[header] = _read(header)
                pending.append(header)

    if not (source := locate(build.source)):
        raise ConfigError(f"{build.source}: there is no such file. Check the path.")
    forced = (find_header(f'"{name}"', source, build, locate) for name in build.force_include)
    files |= {path: _read(path) for path in (source, *filter(None, forced))}
    pending = list(files)
    while pending:
        visit(pending.pop(0))
        if not pending and _has_computed_include(files):  # a header read since may define its macro
            for path in list(files):
                visit(path)
    return snapshot


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (several times faster than pathlib, and called for every launch)
    except (OSError, ValueError):
        return None
    return (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino) if S_ISREG(status.st_mode) else None


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ConfigError(f"{path}: a source file may be {_LARGEST_FILE >> 20} MiB at most. Pass data as a tensor.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read ({error.strerror}).") from None
    if "\0" in text:
        raise ConfigError(f"{path}: this is UTF-16 or not text at all. Save it as UTF-8.")
    return text
