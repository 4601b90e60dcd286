"""What every device offers."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from pipeline.compiler.program import Binary
from pipeline.device.launch import Dim3

if TYPE_CHECKING:
    import numpy as np  # it would double the start-up of a compiling process

Work = Callable[[], None]
Addresses = tuple[int, ...]


@dataclass(frozen=True)
class DeviceFacts:
    """All that planning may know of a device. The host takes its limits from the architecture it stands in for."""

    kind: Literal["cuda", "host"]
    ordinal: int
    name: str
    arch: str  # NVRTC's target, such as "sm_90a"
    capability: tuple[int, int]
    sm_count: int
    shared_bytes_per_block: int  # with opt-in
    shared_bytes_per_sm: int
    l2_bytes: int
    memory_bytes: int
    clock_hz: float = 0  # 0 where unknown
    bandwidth: float = 0  # peak bytes a second; 0 where unknown
    driver: str = ""
    max_threads_per_block: int = 1024
    max_threads_per_sm: int = 2048
    uuid: str = ""

    @property
    def is_gpu(self) -> bool:
        return self.kind == "cuda"

    @property
    def has_tma(self) -> bool:
        return self.capability >= (9, 0)

    @property
    def has_wgmma(self) -> bool:
        return self.capability == (9, 0)


@dataclass(frozen=True)
class Geometry:
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    cluster: Dim3 | None = None
    cooperative: bool = False
    overlap: bool = False


@dataclass(frozen=True)
class TensorMapSpec:
    """The arguments of cuTensorMapEncodeTiled, or with `corners` of cuTensorMapEncodeIm2col."""

    pointer: int
    dtype: str
    extent: tuple[int, ...]
    stride_bytes: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int
    l2_promotion: int
    steps: tuple[int, ...] = ()  # between the elements that a box takes along each axis; by default 1
    nan_fill: bool = False
    corners: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # lower and upper; `box` is then (channels, pixels)


class Kernel(Protocol):
    def best_block(self, shared_bytes: int) -> int:
        """The block size with the best occupancy."""

    def resident_blocks(self, threads: int, shared_bytes: int, cluster: Dim3 | None = None) -> int:
        """How many blocks the whole device holds at once."""

    def symbol(self, name: str) -> tuple[int, int]:
        """Address and size of one of the build's symbols."""

    def bind(self, geometry: Geometry, arguments: Sequence[bytes]) -> Work:
        """A call that queues one launch. Raises NotSupported for a geometry past the device's limits."""


class Device(Protocol):
    """One in-order queue of work. Any call may raise DeviceError for a fault of an earlier launch."""

    facts: DeviceFacts

    def allocate(self, nbytes: int) -> int:
        """An address aligned to 256 bytes. Raises MemoryError."""

    def free(self, pointer: int) -> None: ...

    def free_bytes(self) -> int: ...

    def upload(self, pointer: int, data: "np.ndarray") -> None:
        """Copies a contiguous array's bytes; the array may be reused on return."""

    def download(self, pointer: int, nbytes: int) -> "np.ndarray":
        """Waits for queued work, and returns the bytes as uint8."""

    def copy(self, destination: int, source: int, nbytes: int) -> None: ...

    def memset(self, pointer: int, byte: int, nbytes: int) -> None: ...

    def load(self, binary: Binary) -> Kernel:
        """Keeps recently used kernels loaded, so a repeated call is cheap."""

    def tensor_map(self, spec: TensorMapSpec) -> bytes: ...

    def synchronize(self) -> None: ...

    def time(self, samples: Sequence[tuple[Work, Work]]) -> list[float]:
        """Runs each (prepare, work) in order, and returns the milliseconds that each `work` took."""


class Queue(Protocol):
    """A device that works on a caller's memory, in the order of a caller's stream."""

    device: Device

    def run(
        self, work: Callable[[Addresses, int], None], pointers: Addresses, spans: Sequence[int], stream: int
    ) -> None:
        """Calls `work(pointers, stream)`, one thread at a time. `spans` has the bytes at each array's pointer."""

    def launcher(self, kernel: Kernel, geometry: Geometry, arguments: Sequence[memoryview]) -> Callable[[int], None]:
        """A call that queues one launch on a stream, with what the arguments hold by then."""

    def map_mover(self, tensor_map: memoryview) -> Callable[[int], None]:
        """A call that gives the map another address."""

    def zero(self, pointer: int, nbytes: int, stream: int) -> None: ...

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None: ...

    def is_capturing(self, stream: int) -> bool: ...


def launches_block() -> bool:
    """Whether the driver waits for each launch, so that nothing can be queued ahead of the GPU."""
    return os.environ.get("CUDA_LAUNCH_BLOCKING", "0") not in ("", "0")
