"""From a Build to a Binary: through memory, then the cache on disk, then the compilers."""

import threading
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path

from pipeline.compiler import cache as disk
from pipeline.compiler import toolkit
from pipeline.compiler.options import sort_options
from pipeline.compiler.program import Binary, Build
from pipeline.compiler.sources import source_files
from pipeline.compiler.stand_ins import STAND_INS
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import CaseError

_MOST_MEMOS = 4096


class _Memo:
    """Holds back the other threads that want a kernel while one compiles it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.outcome: Binary | CaseError | None = None


@lru_cache(maxsize=_MOST_MEMOS)
def _memo(*identity: object) -> _Memo:
    return _Memo()


def compile_kernel(build: Build, facts: DeviceFacts, sources: Mapping[Path, str] | None = None) -> Binary:
    """Compiles `sources`, as `source_files(build)` gave them, whatever the files hold by now; by default, the files."""
    files = source_files(build) if sources is None else sources
    memo = _memo(build, facts.kind, facts.arch, tuple(files.items()))
    with memo.lock:
        if memo.outcome is None or (isinstance(memo.outcome, Binary) and not _is_in_cache(memo.outcome)):
            try:
                memo.outcome = _load_or_compile(sort_options(build), facts, files)
            except CaseError as error:
                memo.outcome = type(error)(*error.args)
        if isinstance(memo.outcome, CaseError):
            raise type(memo.outcome)(*memo.outcome.args)
        return memo.outcome


def find_compiled(build: Build, facts: DeviceFacts, sources: Mapping[Path, str] | None = None) -> Binary | None:
    """What `compile_kernel` would return, if the cache has it. Starts no compiler."""
    return disk.load(_key(sort_options(build), facts, source_files(build) if sources is None else sources))


def nvrtc_version() -> str:
    from pipeline.compiler import nvrtc

    return nvrtc.version()


def _is_in_cache(binary: Binary) -> bool:
    return str(binary.path).startswith(str(disk.cache_folder())) and binary.path.exists()


def _key(build: Build, facts: DeviceFacts, files: Mapping[Path, str]) -> str:
    from pipeline.compiler import host_compiler

    host = None if facts.is_gpu else host_compiler.identity()
    return disk.digest(build, facts.arch, [(str(path), text) for path, text in files.items()], _tools(), host)


def _load_or_compile(build: Build, facts: DeviceFacts, files: Mapping[Path, str]) -> Binary:
    key = _key(build, facts, files)
    if binary := disk.load(key):
        return binary

    from pipeline.compiler import host_compiler
    from pipeline.compiler.cubin import compile_cubin

    cubin = compile_cubin(build, facts.arch, files)
    if facts.is_gpu:
        path, name, symbols = disk.store_code(cubin.code, ".cubin"), cubin.lowered_name, cubin.lowered_symbols
    else:
        path, name, symbols = host_compiler.compile_library(build, facts, cubin)
    binary = Binary(key, path, name, symbols, cubin.parameters, cubin.resources)
    disk.store(binary)
    return binary


@cache
def _tools() -> str:
    """All that decides the code besides the build: NVRTC, its headers, and our own way of driving it."""
    ours = [*STAND_INS.rglob("*.*"), *Path(__file__).parent.glob("*.py")]
    ours = [path for path in ours if path.suffix != ".py" or path.stem in _DRIVING]
    return disk.digest(
        toolkit.file_identity(toolkit.nvrtc_library()),
        toolkit.headers_release(),
        [path.read_bytes() for path in sorted(ours)],
    )


_DRIVING = ("cubin", "directives", "host_code", "skeleton", "nvrtc", "options", "signature", "stand_ins", "unit")
