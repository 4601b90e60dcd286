"""Compiling a kernel for the CPU, with the system's C++ compiler and the headers in kernels/host."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.compiler import cache as disk
from pipeline.compiler.directives import only_code
from pipeline.compiler.program import Binary, Build, Resources
from pipeline.compiler.signature import entry_expression
from pipeline.compiler.sources import INCLUDE
from pipeline.compiler.stand_ins import STAND_INS
from pipeline.compiler.toolkit import file_identity, header_folders
from pipeline.compiler.unit import NOTHING, Unit, assemble
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import KernelbedError, NotSupported
from pipeline.resources import KERNELS

if TYPE_CHECKING:
    from pipeline.compiler.cubin import Cubin

SHIM = KERNELS / "host"
_COMMON = ("-std=c++20", "-fPIC", "-pipe", "-w", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti")
_FOR_KERNELS = (
    *("-O2", "-fno-math-errno", "-fno-threadsafe-statics", "-fno-asynchronous-unwind-tables", "-fno-stack-protector"),
    *("-ffp-contract=off", "-fno-strict-aliasing", "-fwrapv"),  # what CUDA code takes for granted
    *("-fsanitize=alignment", "-fno-delete-null-pointer-checks"),  # fault where the GPU does
)
_FOR_GCC = ("-fwhole-program", "-fno-extern-tls-init", "-fpermissive", "-fno-gnu-unique", "-ftrack-macro-expansion=0")
# The thread sanitizer calls the runtime before each volatile access. It slows the others, so it is on only if needed.
_GCC_LOCK_STEP = ("--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0")
_CLANG_LOCK_STEP = (
    *("-mllvm", "-tsan-distinguish-volatile", "-mllvm", "-tsan-instrument-func-entry-exit=0"),
    *("-mllvm", "-tsan-instrument-memintrinsics=0", "-mllvm", "-tsan-instrument-atomics=0"),
)
# What no macro can do.
_REWRITES = (
    (r'\basm +(?:volatile *)?\("trap;"\)', "__trap()"),
    (r'\b(?:asm|__asm|__asm__)\b(\s*)(?:volatile|__volatile__|inline)?(\s*)\((?!\s*""\s*[:)])', r"KB_INLINE_PTX\1\2("),
    (r"(\b__(?:shared|device|constant)__\s+(?:\w+\s+)*)alignas\b", r"\1__align__"),
)
_SHARED_EMULATIONS = (
    ("cooperative_groups/", "cooperative_groups.h"),
    ("cuda_pipeline", "cuda_pipeline.h"),
    ("cuda/std/", "cuda_std.h"),
)
_RUNTIME_VARIABLES = ("threadIdx", "blockIdx", "blockDim", "gridDim", "_ZN2kb4host7runningE")
_UNKNOWN_NAME = re.compile(
    r"'([^']+)' (?:was not decl|has not been decl|is not a |does not name|in namespace)"
    r"|(?:undeclared identifier|unknown type name) '([^']+)'"
)
_INTERRUPTED = re.compile(r"ended with status|terminated program|No space left|out of memory|Cannot allocate memory")
_runtime_lock = threading.Lock()


def identity() -> str:
    return _identity(_compiler())


def runtime_library() -> Path:
    """The scheduler that all kernels share, built on first use."""
    key = disk.digest("runtime", identity())
    with _runtime_lock:
        if binary := disk.load(key):
            return binary.path
        with tempfile.TemporaryDirectory(prefix="kernelbed-") as folder:
            flags = ["-O2", "-shared", "-pthread", "-fcf-protection=none", "-Wl,--no-as-needed", "-lm"]
            if log := _run_compiler([*_COMMON, str(SHIM / "runtime.cpp"), *flags, "-o", "runtime.so"], Path(folder)):
                raise KernelbedError(
                    f"device=host: {_compiler()[0]} cannot build the host runtime. Set CXX to g++ 11 or later.\n{log}"
                )
            path = disk.store_code(Path(folder, "runtime.so").read_bytes(), ".so")
        disk.store(Binary(key, path, "kernelbed_launch", {}, (), Resources(0, 0, 0)))
        return path


def compile_library(build: Build, facts: DeviceFacts, cubin: "Cubin") -> tuple[Path, str, dict[str, str]]:
    """The library's path, and its names for the entry and the symbols. NVRTC has accepted the source already."""
    if cubin.has_clusters:
        raise NotSupported("the host device cannot emulate thread block clusters. Run this kernel on a GPU.")
    try:
        code = _compile(build, facts, cubin.reading.files, cubin.reading.stand_ins)
    except NotSupported:
        from pipeline.compiler.host_code import device_code

        # The obstacle may be in code that this kernel never calls.
        if (files := device_code(build, cubin.reading.files, all_functions=False)) == cubin.reading.files:
            raise
        code = _compile(build, facts, files, cubin.reading.stand_ins)
    symbols = {name: f"kernelbed_symbol_{number}" for number, name in enumerate(build.symbols)}
    return disk.store_code(code, ".so"), "kernelbed_entry", symbols


def _compile(build: Build, facts: DeviceFacts, files: Mapping[Path, str], stand_ins: Sequence[str]) -> bytes:
    for pattern, replacement in _REWRITES:
        files = {path: re.sub(pattern, replacement, text) for path, text in files.items()}
    unit = assemble(build, files, _emulated_header)
    prelude = [f'"{SHIM / "cuda.h"}"', *map(_emulated_header, stand_ins)]
    main = "".join(f"#include {operand}\n" for operand in prelude) + unit.main
    main += f'#line 1 "kernel.entry"\nKB_HOST_ENTRY({entry_expression(build.entry)})\n'
    main += "".join(f"KB_HOST_SYMBOL({number}, {symbol})\n" for number, symbol in enumerate(build.symbols))
    flags = [*_COMMON, *_FOR_KERNELS, *_cpu_flags(), *_predefined(build, facts)]
    if _is_gcc(_compiler()):
        flags += _FOR_GCC
    if _may_need_lock_step(files):
        flags += ["-fsanitize=thread", *(_GCC_LOCK_STEP if _is_gcc(_compiler()) else _CLANG_LOCK_STEP)]

    with tempfile.TemporaryDirectory(prefix="kernelbed-") as temporary:
        folder = _write_unit(Path(temporary), main, unit)
        log = _run_compiler([*flags, "-I.", "-c", "kernel.cpp", "-o", "kernel.o"], folder)
        if not log:
            aliases = [f"-Wl,--defsym={name}=kernelbed_dynamic_shared" for name in _dynamic_shared_names(folder)]
            log = _run_compiler(["-shared", "-nostdlib", "kernel.o", *aliases, "-lgcc", "-o", "kernel.so"], folder)
        if log:
            runtime_library()  # raises if it is the compiler that is at fault
            if _INTERRUPTED.search(log):
                raise KernelbedError(f"device=host: {_compiler()[0]} did not finish.\n{log}")
            raise NotSupported(f"the host device cannot emulate {_obstacle(log)}. Run this kernel on a GPU.")
        return (folder / "kernel.so").read_bytes()


def _predefined(build: Build, facts: DeviceFacts) -> Iterator[str]:
    """The macros that NVRTC has, so that both compilers take the same branches."""
    from pipeline.compiler import nvrtc

    major, minor = facts.capability
    yield f"-D__CUDA_ARCH__={major}{minor}0"
    if facts.arch.endswith("a"):
        yield f"-D__CUDA_ARCH_FEAT_SM{major}{minor}_ALL"
    yield from map("-D__CUDACC_VER_{}__={}".format, ("MAJOR", "MINOR"), nvrtc.version().split("."))
    if "NDEBUG" in dict(build.defines):  # assert is defined before the build's own macros are
        yield "-DNDEBUG"


def _may_need_lock_step(files: Mapping[Path, str]) -> bool:
    """Our own kernels never do."""
    users = (text for path, text in files.items() if not path.is_relative_to(INCLUDE.parent))
    return any(re.search(r"\bvolatile\b(?!\s*\()", only_code(text)) for text in users)


def _emulated_header(name: str) -> str:
    """One that has no emulation is empty, which does for a kernel that uses nothing from it."""
    if name.startswith("stand_ins/"):
        return f'"{STAND_INS.parent / name}"'
    original = next((folder / name for folder in header_folders() if (folder / name).exists()), None)
    if not original or name in ("math_constants.h", "cuComplex.h"):  # these two are plain C
        return f'"{original or name}"'
    name = next((emulation for start, emulation in _SHARED_EMULATIONS if name.startswith(start)), name)
    return f'"{SHIM / "headers" / name}"' if (SHIM / "headers" / name).is_file() else f'"{NOTHING}"'


def _write_unit(root: Path, main: str, unit: Unit) -> Path:
    # A computed include keeps its own spelling, which may climb out of the folder.
    folder = root.joinpath(*["inner"] * max(name.count("..") for name in unit.headers))
    for name, text in {**unit.headers, "kernel.cpp": main}.items():
        if not Path(name).is_absolute():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8", errors="replace")
    return folder


def _dynamic_shared_names(folder: Path) -> list[str]:
    """The `extern __shared__` arrays: thread-local, and defined nowhere."""
    table = subprocess.run(["nm", "-u", "--format=sysv", "kernel.o"], cwd=folder, capture_output=True, text=True)
    names = re.findall(r"^(\w+)\s*\|.*\|\s*TLS\|", table.stdout, re.MULTILINE)
    return [name for name in names if name not in _RUNTIME_VARIABLES]


def _obstacle(log: str) -> str:
    errors = re.findall(r"^(.+?:\d+):\d+: (?:fatal )?error: (.*)", log, re.MULTILINE)
    for place, message in errors:
        if "inline PTX" in message:
            return f"inline PTX ({place})"
        if name := _UNKNOWN_NAME.search(message):
            return f"{name[1] or name[2]} ({place})"
    return "this kernel ({})".format(": ".join(errors[0]) if errors else log.strip().splitlines()[0])


def _run_compiler(arguments: Sequence[str], folder: Path) -> str:
    """Its messages if it failed."""
    result = subprocess.run(
        [*_compiler(), *arguments],
        cwd=folder,
        env=os.environ | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    return (result.stderr or f"the compiler ended with status {result.returncode}") if result.returncode else ""


def _compiler() -> tuple[str, ...]:
    return _find_compiler(os.environ.get("CXX", ""), os.environ.get("PATH", ""))


@cache
def _find_compiler(chosen: str, search_path: str) -> tuple[str, ...]:
    for name, *arguments in [shlex.split(chosen)] if chosen.strip() else [["g++"], ["c++"], ["clang++"]]:
        if path := shutil.which(name, path=search_path):
            return (path, *arguments)
    cause = f"CXX is {chosen}, which was not found" if chosen.strip() else "no C++ compiler was found"
    raise KernelbedError(
        f"device=host runs kernels on the CPU, and {cause}. "
        "Install g++ (apt install g++, or dnf install gcc-c++), or set CXX to a C++ compiler."
    )


@cache
def _is_gcc(compiler: tuple[str, ...]) -> bool:
    return "clang" not in subprocess.run([*compiler, "--version"], capture_output=True, text=True).stdout


@cache
def _cpu_flags() -> tuple[str, ...]:
    """Without the instruction, each fmaf is a call."""
    with Path("/proc/cpuinfo").open() as lines:
        features = next((line.split() for line in lines if line.startswith("flags")), [])
    return ("-mfma",) if "fma" in features else ()


@cache
def _identity(compiler: tuple[str, ...]) -> str:
    ours = [Path(__file__), *sorted(path for path in SHIM.rglob("*") if path.is_file())]
    system = (platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"), _cpu_flags())
    return disk.digest(compiler, file_identity(Path(compiler[0])), system, [path.read_bytes() for path in ours])
