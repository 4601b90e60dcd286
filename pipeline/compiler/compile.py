"""From a Build to a Binary: through memory, then the cache on disk, then the compilers."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from pipeline.compiler import cache as disk
from pipeline.compiler import toolkit
from pipeline.compiler.options import sort_options
from pipeline.compiler.output import Cubin
from pipeline.compiler.program import Binary, Build, Target
from pipeline.compiler.sources import source_files
from pipeline.compiler.stand_ins import STAND_INS
from pipeline.errors import CaseError
from pipeline.resources import KERNELS

_MOST_MEMOS = 4096
_HOST_MACRO = "KERNELBED_HOST"


class _Memo:
    """Holds back the other threads that want a kernel while one compiles it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.outcome: Binary | CaseError | None = None


@lru_cache(maxsize=_MOST_MEMOS)
def _memo(*identity: object) -> _Memo:
    return _Memo()


def compile_kernel(build: Build, target: Target, sources: Mapping[Path, str] | None = None) -> Binary:
    """Compiles `sources`, as `source_files(build)` gave them, whatever the files hold by now; by default, the files."""
    files = source_files(build) if sources is None else sources
    memo = _memo(build, target.is_gpu, target.arch, tuple(files.items()))
    with memo.lock:
        if memo.outcome is None or (isinstance(memo.outcome, Binary) and not _is_in_cache(memo.outcome)):
            try:
                memo.outcome = _load_or_compile(sort_options(build), target, files)
            except CaseError as error:
                memo.outcome = type(error)(*error.args)
        if isinstance(memo.outcome, CaseError):
            raise type(memo.outcome)(*memo.outcome.args)
        return memo.outcome


def find_compiled(build: Build, target: Target, sources: Mapping[Path, str] | None = None) -> Binary | None:
    """What `compile_kernel` would return, if the cache has it. Starts no compiler."""
    files = source_files(build) if sources is None else sources
    return disk.load(_key(sort_options(build), target, files))


def nvrtc_version() -> str:
    from pipeline.compiler import nvrtc

    return nvrtc.version()


def _is_in_cache(binary: Binary) -> bool:
    return str(binary.path).startswith(str(disk.cache_folder())) and binary.path.exists()


def _key(build: Build, target: Target, files: Mapping[Path, str]) -> str:
    texts = [(str(path), text) for path, text in files.items()]
    return disk.digest(
        build, target.arch, target.is_gpu, texts, _tools(), build.compiler == "nvcc" and toolkit.nvcc_release()
    )


def _load_or_compile(build: Build, target: Target, files: Mapping[Path, str]) -> Binary:
    """A GPU gets the cubin, and the host its PTX. Errors and resources are those of the GPU's build on both."""
    key = _key(build, target, files)
    if binary := disk.load(key):
        return binary

    cubin, binary = _compile(build, target, files)
    if not target.is_gpu and any(_HOST_MACRO in text for text in (repr(build), *files.values())):
        binary = _compile(replace(build, defines=(*build.defines, (_HOST_MACRO, "1"))), target, files)[1]
    code = {
        "cubin": disk.store_code(cubin.code, ".cubin"),
        "ptx": disk.store_code(cubin.ptx.encode(), ".ptx"),
        "source": disk.store_code(cubin.source.encode(errors="replace"), ".cu"),
    }
    binary = replace(binary, key=key, resources=cubin.resources, code=code)
    disk.store(binary)
    return binary


def _compile(build: Build, target: Target, files: Mapping[Path, str]) -> tuple[Cubin, Binary]:
    from pipeline.compiler import cubin as nvrtc
    from pipeline.compiler import launcher, nvcc

    if build.is_launcher:
        return launcher.compile_launcher(build, target, files)
    cubin = (nvcc if build.compiler == "nvcc" else nvrtc).compile_cubin(build, target.arch, files)
    path = disk.store_code(cubin.code, ".cubin") if target.is_gpu else disk.store_code(cubin.ptx.encode(), ".ptx")
    return cubin, Binary("", path, cubin.lowered_name, cubin.lowered_symbols, cubin.parameters, cubin.resources)


@cache
def _tools() -> str:
    """All that decides the code besides the build: NVRTC, its headers, and our own way of driving it."""
    ours = [*STAND_INS.rglob("*.*"), *KERNELS.glob("launcher/*"), *Path(__file__).parent.glob("*.py")]
    return disk.digest(
        toolkit.file_identity(toolkit.nvrtc_library()),
        toolkit.headers_release(),
        [path.read_bytes() for path in sorted(ours)],
    )
