"""Building the interpreter in kernels/host with the system's C++ compiler, once for each machine."""

import fcntl
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pipeline.compiler import cache as disk
from pipeline.compiler.program import Binary, Resources
from pipeline.compiler.toolkit import file_identity
from pipeline.errors import KernelbedError
from pipeline.resources import KERNELS

SOURCES = KERNELS / "host"
_FLAGS = (
    *("-std=c++20", "-fPIC", "-pipe", "-w", "-pthread", "-fvisibility=hidden", "-O2", "-ftree-vectorize"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing", "-fwrapv"),
)
# Named one by one, so that machines which share a cache share a build only if it runs on both.
_X86_FEATURES = ("avx2", "fma", "f16c", "bmi2", "popcnt", "sse4_1")


def interpreter_library() -> Path:
    command = (*_compiler(), *_FLAGS, *_cpu_flags())
    system = (file_identity(Path(command[0])), platform.machine(), platform.libc_ver())
    common = disk.digest(command, system, [path.read_bytes() for path in sorted(SOURCES.rglob("*.h"))])
    keys = {path: disk.digest(common, path.read_bytes()) for path in sorted(SOURCES.rglob("*.cpp"))}
    key = disk.digest(*keys.values())
    if library := disk.load(key):
        return library.path
    with disk.store_code(b"", ".lock").open() as lock, tempfile.TemporaryDirectory(prefix="kernelbed-") as folder:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if library := disk.load(key):
            return library.path
        return _Build(command, Path(folder)).link(key, keys)


class _Build:
    """Keeps each object in the cache, so that a build that is interrupted or edited does only what is left."""

    def __init__(self, command: tuple[str, ...], folder: Path) -> None:
        self._command, self._prelude = command, folder / "prelude.h"

    def link(self, key: str, sources: dict[Path, str]) -> Path:
        self._prelude.write_text(f'#include "{SOURCES / "prelude.h"}"\n')
        self._run("-x", "c++-header", self._prelude, "-o", f"{self._prelude}.gch")
        largest_first = sorted(sources, key=lambda path: -path.stat().st_size)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(self._compile, largest_first, map(sources.get, largest_first)))
        return self._make(key, ".so", "-shared", *objects)

    def _compile(self, source: Path, key: str) -> Path:
        if cached := disk.load(key):
            return cached.path
        effort = ["-O1"] if source.parent.name == "loader" else []
        return self._make(key, ".o", *effort, "-include", self._prelude, "-c", source)

    def _make(self, key: str, suffix: str, *arguments: str | Path) -> Path:
        output = self._prelude.with_name(key + suffix)
        self._run(*arguments, "-o", output)
        path = disk.store_code(output.read_bytes(), suffix)
        disk.store(Binary(key, path, "", {}, (), Resources(0, 0, 0)))
        return path

    def _run(self, *arguments: str | Path) -> None:
        command = [*self._command, *arguments]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if result.returncode:
            raise KernelbedError(
                f"device=host: {command[0]} cannot build the host runtime. Set CXX to g++ 11, clang++ 14 or later.\n"
                + (result.stderr[:4000] or f"It did not finish: it ended with status {result.returncode}.")
            )


def _compiler() -> tuple[str, ...]:
    chosen = os.environ.get("CXX", "").strip()
    for name, *arguments in [shlex.split(chosen)] if chosen else [["g++"], ["c++"], ["clang++"]]:
        if path := shutil.which(name):
            return (path, *arguments)
    cause = f"CXX is {chosen}, which was not found" if chosen else "no C++ compiler was found"
    raise KernelbedError(
        f"device=host runs kernels on the CPU, and {cause}. "
        "Install g++ (apt install g++, or dnf install gcc-c++), or set CXX to a C++ compiler."
    )


def _cpu_flags() -> list[str]:
    with Path("/proc/cpuinfo").open() as lines:
        features = next((line.split() for line in lines if line.startswith("flags")), [])
    return [f"-m{feature.replace('_', '.')}" for feature in _X86_FEATURES if feature in features]
