"""Running launches under kernels/host/sanitizer, beside any device.

They run on a mirror of the device's tensors, which is filled a chunk at a time as they reach it. The device's own
memory is only read.
"""

import ctypes
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from pipeline.compiler.program import Binary
from pipeline.device.arguments import bind
from pipeline.device.host.device import HostDevice, HostKernel
from pipeline.device.host.interpreter import Program, announce, observing
from pipeline.device.launch import Dim3, Launch
from pipeline.device.protocol import Device, Geometry, Work
from pipeline.errors import DeviceError
from pipeline.tensor.ref import TensorRef

ALL_CLUSTERS = 2**64 - 1
_STRAY = re.compile(r"(\d+) bytes at (0x[0-9a-f]+|0), outside every allocation and variable")
_NEAR_BYTES = 4 << 20

_Fetch = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint64)


class _Tensor(ctypes.Structure):
    """Tensor in sanitizer/memories.h."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_uint64) for name in ("start", "bytes")),
        *((name, ctypes.c_bool) for name in ("is_input", "is_result", "is_unwritten")),
    )


class _Settings(ctypes.Structure):
    """Settings in sanitizer/sanitizer.cpp."""

    _fields_ = (
        ("tensors", ctypes.POINTER(_Tensor)),
        ("tensor_count", ctypes.c_uint32),
        ("unwritten", ctypes.c_uint8),
        ("fetch", _Fetch),
        *((name, ctypes.c_uint64) for name in ("budget", "most_clusters")),
    )


@dataclass(frozen=True)
class Watched:
    ref: TensorRef  # on the device
    is_input: bool
    is_result: bool
    is_unwritten: bool


@dataclass(frozen=True)
class Report:
    # Of all the launches so far.
    fault: str  # a race or a stray access
    doubt: str  # a race that may be harmless: what was read has been replaced, as if it was never written
    obstacle: str  # any other reason that the interpreter stopped
    warnings: list[str]
    unwritten: dict[str, str]  # by source line, the first read of memory that was never written
    digest: int  # of what was written to the results, if there is a doubt or such a read
    # Of the last launch.
    spent: int
    clusters: int
    finished: int
    worth_repeating: int  # how many clusters, in their order, all finish and show every line of `unwritten`

    @property
    def has_used_poison(self) -> bool:
        return bool(self.unwritten or self.doubt)

    @property
    def is_whole(self) -> bool:
        return self.finished == self.clusters


Run = Callable[[Launch, Binary, int, int], Report]


@contextmanager
def sanitizing(device: Device, tensors: Mapping[str, Watched], unwritten: int) -> Iterator[Run]:
    """Gives a call that runs a launch, within a budget of instructions and a count of clusters.

    Memory that was never written holds the byte `unwritten`.
    """
    mirror = _Mirror(device, [each.ref for each in tensors.values()])
    described = (
        _Tensor(name.encode(), copy.pointer, copy.spec.nbytes, each.is_input, each.is_result, each.is_unwritten)
        for (name, each), copy in zip(tensors.items(), mirror.copies, strict=True)
    )
    settings = _Settings((_Tensor * len(tensors))(*described), len(tensors), unwritten, _Fetch(mirror.fetch))
    copies = dict(zip(tensors, mirror.copies, strict=True))
    bound: list[Work] = []  # their arguments' memory stays where the sanitizer saw it

    def after_launch() -> None:
        """A launcher's launches share the budget, and none may follow one that did not finish."""
        last = Report(**report())
        mirror.spent += last.spent
        settings.budget = max(settings.budget - last.spent, 0)
        if last.fault or not last.is_whole:
            raise _CutShort

    mirror.after_launch = after_launch

    def run(launch: Launch, binary: Binary, budget: int, most_clusters: int) -> Report:
        settings.budget, settings.most_clusters, mirror.spent = budget, most_clusters, 0
        bound.append(bind(mirror, launch, copies, binary))
        with suppress(_CutShort):
            bound[-1]()
        if mirror.error:
            raise mirror.error
        return mirror.explain(replace(Report(**report()), spent=mirror.spent))

    try:
        with observing("sanitizer", settings) as report:
            yield run
    finally:
        bound.clear()
        mirror.close()


class _CutShort(Exception):
    pass


class _Mirror(HostDevice):
    """Has the device's size and occupancy, so that grids are the same."""

    def __init__(self, device: Device, originals: Sequence[TensorRef]) -> None:
        super().__init__(replace(device.facts, kind="host", memory_bytes=2**63))
        self._device, self._originals = device, originals
        self.copies = [replace(ref, pointer=self._allocate_words(ref.spec.nbytes)) for ref in originals]
        self.error: DeviceError | None = None  # of a fetch, which cannot raise through the interpreter
        self.after_launch: Work = lambda: None
        self.spent = 0

    def close(self) -> None:
        self._kernels.clear()
        self.after_launch = lambda: None  # which refers to this mirror
        for pointer in list(self._mappings):
            super().free(pointer)

    def free(self, pointer: int) -> None:
        """Left to `close`, so that no address has two histories."""

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        announce(source, nbytes, writes=False)
        announce(destination, nbytes, writes=True)
        super().copy(destination, source, nbytes)

    def memset(self, pointer: int, byte: int, nbytes: int) -> None:
        announce(pointer, nbytes, writes=True)
        super().memset(pointer, byte, nbytes)

    def fetch(self, index: int, offset: int, nbytes: int) -> None:
        try:
            data = self._device.download(self._originals[index].pointer + offset, nbytes)
            self.upload(self.copies[index].pointer + offset, data)
        except DeviceError as error:
            self.error = error

    def download(self, pointer: int, nbytes: int) -> np.ndarray:
        """For a constant that is a tensor's contents."""
        index = [copy.pointer for copy in self.copies].index(pointer)
        return self._device.download(self._originals[index].pointer, nbytes)

    def load(self, binary: Binary) -> HostKernel:
        if binary.key not in self._kernels:
            self._kernels[binary.key] = _MirrorKernel(binary, self._device, self.after_launch)
        return self._kernels[binary.key]

    def explain(self, report: Report) -> Report:
        """Puts a stray address in terms of the tensor beside it."""
        if not (stray := _STRAY.search(report.fault)):
            return report
        nbytes, address = int(stray[1]), int(stray[2], 16)
        if any(0 <= address - ref.pointer < ref.spec.nbytes for ref in self._originals):
            return replace(report, fault="", obstacle="it follows a pointer that an earlier launch left in memory")
        near = (ref for ref in self.copies if -_NEAR_BYTES < address - ref.pointer < ref.spec.nbytes + _NEAR_BYTES)
        place = "outside every tensor and variable"
        if ref := next(near, None):
            place = f"at byte {address - ref.pointer} of {ref.spec.name}, which has {ref.spec.nbytes}"
        return replace(report, fault=report.fault.replace(stray[0], f"{nbytes} bytes {place}"))

    def _allocate_words(self, nbytes: int) -> int:
        """The sanitizer itself judges an access to the rest of the last word."""
        pointer = self.allocate(nbytes)
        self._library.ptx_remove_allocation(pointer)
        self._library.ptx_add_allocation(pointer, nbytes + -nbytes % 4)
        return pointer


class _MirrorKernel(HostKernel):
    def __init__(self, binary: Binary, device: Device, after_launch: Work) -> None:
        self._after_launch = after_launch
        self._binary, self._facts, self._original = binary, device.facts, device.load(binary)
        ptx = binary.code["ptx"] if device.facts.is_gpu else binary.path
        self._program = Program(replace(binary, path=ptx), spaces_shared=True)

    def best_block(self, shared_bytes: int) -> int:
        return self._original.best_block(shared_bytes)

    def resident_blocks(self, threads: int, shared_bytes: int, cluster: Dim3 | None = None) -> int:
        return self._original.resident_blocks(threads, shared_bytes, cluster)

    def bind(self, geometry: Geometry, arguments: Sequence[bytes]) -> Work:
        geometry = replace(geometry, cluster=self._program.required_cluster or geometry.cluster)
        resident = self.resident_blocks(prod(geometry.block), geometry.shared_bytes, geometry.cluster)

        def launch() -> None:
            self._program.bind(geometry, arguments, self._facts.sm_count, resident)()
            self._after_launch()

        return launch
