"""What lasts on a device from call to call. None of it is ever freed, since a CUDA graph may still use it."""

from collections.abc import Hashable
from functools import cache

from pipeline.compiler.program import Binary
from pipeline.device.discovery import find_devices, open_queue
from pipeline.device.protocol import DeviceFacts, Kernel


class Site:
    def __init__(self, facts: DeviceFacts) -> None:
        self.queue = open_queue(facts)
        self.persistent: dict[Hashable, int] = {}  # workspaces that their kernels leave as they found them
        self._kernels: dict[str, Kernel] = {}
        self._scratch: dict[int, tuple[int, int]] = {}  # by stream: an address and a size

    def kernel(self, binary: Binary) -> Kernel:
        if binary.key not in self._kernels:
            self._kernels[binary.key] = self.queue.device.load(binary)
        return self._kernels[binary.key]

    def scratch(self, stream: int, nbytes: int) -> int:
        """One block serves all the calls on a stream. To free one that is outgrown would wait for the device."""
        pointer, size = self._scratch.get(stream, (0, 0))
        if size < nbytes:
            size = max(nbytes, 2 * size)
            self._scratch[stream] = (pointer := self.queue.device.allocate(size)), size
        return pointer


site_of = cache(Site)


@cache
def facts_of(gpu: int | None) -> DeviceFacts:
    return (find_devices("host") if gpu is None else find_devices("cuda", [gpu])).devices[0]
