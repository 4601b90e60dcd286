"""What goes into the compiler, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol


class Target(Protocol):
    """What the compiler needs to know of a device."""

    @property
    def arch(self) -> str: ...

    @property
    def is_gpu(self) -> bool: ...


@dataclass(frozen=True)
class Build:
    """One kernel to compile. `kernels/include` is always on the include path."""

    source: Path
    entry: str  # a C++ name, template arguments included: "ns::gemm<64, 64>"
    defines: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    force_include: tuple[Path, ...] = ()  # read before the source
    symbols: tuple[str, ...] = ()  # __constant__ or __device__ variables that a launch sets
    compiler: Literal["nvrtc", "nvcc"] = "nvrtc"
    is_launcher: bool = False  # `entry` is a host function
    global_defines: tuple[str, ...] = ()  # the names of those defines that libraries see too


@dataclass(frozen=True)
class Parameter:
    type_name: str  # as a C++ programmer reads it: "const float*"
    kind: Literal["pointer", "signed", "unsigned", "float", "bool", "struct"]
    size: int


@dataclass(frozen=True)
class Resources:
    registers: int
    spill_bytes: int
    static_shared_bytes: int
    max_threads: int | None = None  # from __launch_bounds__


@dataclass(frozen=True)
class Binary:
    """A compiled kernel. It is small: the code stays in the cache, where any local process can load it."""

    key: str  # hash of everything that decided the code
    path: Path  # a cubin, or PTX for the host device; of a launcher, a shared library
    lowered_name: str
    lowered_symbols: Mapping[str, str]
    parameters: tuple[Parameter, ...]
    resources: Resources
    code: Mapping[str, Path] = field(default_factory=dict)  # the GPU's build, to read: "cubin", "ptx" and "source"
    # What the interpreter needs to run a launcher, as the sanitizer does beside a GPU too.
    kernels: tuple["Binary", ...] = ()  # the first does nothing
    host_library: Path | None = None
