"""The host device at work on a caller's memory. It has no streams."""

import struct
import threading
from collections.abc import Callable, Iterable, Sequence

from pipeline.device.host.device import HostDevice
from pipeline.device.host.interpreter import library
from pipeline.device.protocol import Addresses, Device, DeviceFacts, Geometry, Kernel

_one_caller = threading.RLock()  # the interpreter has one table of allocations, in which none may overlap


class HostQueue:
    def __init__(self, facts: DeviceFacts) -> None:
        self.device: Device = HostDevice(facts)

    def run(
        self, work: Callable[[Addresses, int], None], pointers: Addresses, spans: Sequence[int], stream: int
    ) -> None:
        ranges = _merged((start, start + span) for start, span in zip(pointers, spans, strict=False) if span)
        with _one_caller:
            for start, end in ranges:
                library().ptx_add_allocation(start, end - start)
            try:
                work(pointers, stream)
            finally:
                for start, _ in ranges:
                    library().ptx_remove_allocation(start)

    def launcher(self, kernel: Kernel, geometry: Geometry, arguments: Sequence[memoryview]) -> Callable[[int], None]:
        kernel.bind(geometry, list(map(bytes, arguments)))  # so that a geometry is refused now, as on a GPU
        return lambda _: kernel.bind(geometry, list(map(bytes, arguments)))()

    def map_mover(self, tensor_map: memoryview) -> Callable[[int], None]:
        return lambda pointer: struct.pack_into("<Q", tensor_map, 0, pointer)

    def zero(self, pointer: int, nbytes: int, stream: int) -> None:
        self.device.memset(pointer, 0, nbytes)

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        self.device.copy(destination, source, nbytes)

    def is_capturing(self, stream: int) -> bool:
        return False


def _merged(ranges: Iterable[tuple[int, int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged
