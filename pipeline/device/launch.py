"""A kernel launch as plain data. Arguments name tensors, so a launch is planned before memory exists."""

from dataclasses import dataclass

from pipeline.compiler.program import Build
from pipeline.resources import KERNELS

Dim3 = tuple[int, int, int]

# The same on every architecture that CUDA 13 supports.
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
GATE_BUILD = Build(KERNELS / "measure" / "timing.cu", "gate")  # holds a GPU's stream until the samples are queued


@dataclass(frozen=True)
class Scalar:
    """Takes the type of the kernel's parameter, unless `dtype` gives one (as a struct's field must)."""

    value: int | float | complex
    dtype: str | None = None


@dataclass(frozen=True)
class Pointer:
    tensor: str | None  # None is a null pointer
    offset: int = 0  # in elements


@dataclass(frozen=True)
class PointerArray:
    """The address of an array of pointers, itself in device memory."""

    pointers: tuple[Pointer, ...]


@dataclass(frozen=True)
class Struct:
    """Fields in order, laid out by C's rules and passed by value."""

    fields: tuple["Argument", ...]


@dataclass(frozen=True)
class Ref:
    """A kb::TensorRef by value."""

    tensor: str


@dataclass(frozen=True)
class Contents:
    """A tensor's bytes, as the value of a symbol."""

    tensor: str


@dataclass(frozen=True)
class TensorMap:
    """A TMA descriptor, by value or by pointer as the kernel's parameter asks. Axes run fastest first, as in TMA."""

    tensor: str
    box: tuple[int, ...]
    extent: tuple[int, ...] | None = None  # None: the tensor's own axes
    stride_bytes: tuple[int, ...] | None = None  # of every axis but the first; given together with `extent`
    swizzle: int = 0  # 0, 32, 64 or 128 bytes
    l2_promotion: int = 128  # 0, 64, 128 or 256 bytes
    offset_bytes: int = 0
    dtype: str | None = None  # None: the tensor's own
    steps: tuple[int, ...] = ()  # this and `corners` are as in TensorMapSpec
    corners: tuple[tuple[int, ...], tuple[int, ...]] | None = None


@dataclass(frozen=True)
class Stream:
    """The cudaStream_t on which a launcher is to queue its work."""

    tensor: None = None


Argument = Scalar | Pointer | PointerArray | Struct | Ref | Contents | TensorMap | Stream


@dataclass(frozen=True)
class Resident:
    """A grid of as many blocks as the device holds at once, times `waves`, and at most `limit`."""

    waves: float = 1
    limit: int | None = None


@dataclass(frozen=True)
class Launch:
    """Of a kernel; or a call of a launcher, which chooses its own grids and blocks."""

    build: Build
    grid: Dim3 | Resident
    block: Dim3 | None  # None: the size with the best occupancy
    args: tuple[Argument, ...]
    shared_bytes: int = 0  # dynamic
    cluster: Dim3 | None = None
    cooperative: bool = False
    overlap: bool = False  # programmatic dependent launch: may start before the launch ahead of it ends
    constants: tuple[tuple[str, Argument], ...] = ()  # values of the build's symbols
    key: str = "kernel"  # where the config describes it, for messages
    hidden_args: int = 0  # leading arguments that the config did not give
