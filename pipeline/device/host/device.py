"""The CPU as a device. Work runs as it is queued, so a fault is raised by the launch itself."""

import ctypes
import mmap
import resource
import time
from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from pipeline.compiler.program import Binary
from pipeline.device.host.interpreter import Program, library
from pipeline.device.host.limits import check_geometry, host_facts, resident_blocks
from pipeline.device.host.tma import encode_tensor_map
from pipeline.device.launch import Dim3
from pipeline.device.protocol import DeviceFacts, Geometry, TensorMapSpec, Work
from pipeline.errors import NotSupported

__all__ = ["HostDevice", "host_facts"]

_ALIGNMENT = 256
# Unused addresses on both sides of an allocation, so that a stray access hits no other. The wide fence is the reach
# of an int that indexes floats.
_WIDE_FENCE, _NARROW_FENCE = 8 << 30, 4 << 20
_MOST_WIDE_FENCES = 256
_LOADED_KERNELS = 128

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def _has_addresses_to_spare() -> bool:
    is_unlimited = resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY
    return is_unlimited and _libc._handle > 1 << 45  # libraries load near the top of the address space


class HostKernel:
    def __init__(self, binary: Binary, facts: DeviceFacts) -> None:
        self._binary, self._facts, self._program = binary, facts, Program(binary)

    def best_block(self, shared_bytes: int) -> int:
        sizes = range(self._facts.max_threads_per_block, 0, -32)
        return max(sizes, key=lambda threads: threads * self.resident_blocks(threads, shared_bytes))

    def resident_blocks(self, threads: int, shared_bytes: int, cluster: Dim3 | None = None) -> int:
        cluster = self._program.required_cluster or cluster
        return resident_blocks(self._facts, self._binary.resources, threads, shared_bytes, cluster)

    def symbol(self, name: str) -> tuple[int, int]:
        return self._program.symbol(self._binary.lowered_symbols[name])

    def bind(self, geometry: Geometry, arguments: Sequence[bytes]) -> Work:
        required = self._program.required_cluster
        if required and tuple(geometry.cluster or required) != required:
            raise NotSupported(f"a cluster of {geometry.cluster} is not the kernel's own __cluster_dims__{required}")
        geometry = replace(geometry, cluster=required or geometry.cluster)
        check_geometry(self._facts, self._binary.resources, geometry)
        resident = self.resident_blocks(prod(geometry.block), geometry.shared_bytes, geometry.cluster)
        return self._program.bind(geometry, arguments, self._facts.sm_count, resident)


class HostDevice:
    def __init__(self, facts: DeviceFacts) -> None:
        self.facts = facts
        self._library = library()
        self._mappings: dict[int, tuple[int, int, int]] = {}  # by pointer: the mapping's start, size and fence
        self._allocated = 0
        self._kernels: dict[str, HostKernel] = {}  # least recently used first

    def allocate(self, nbytes: int) -> int:
        """Ends as near to the fence as its alignment allows."""
        aligned = -(-max(nbytes, 1) // _ALIGNMENT) * _ALIGNMENT
        size = -(-aligned // mmap.PAGESIZE) * mmap.PAGESIZE
        if size > self.free_bytes():
            raise MemoryError(f"{nbytes} bytes were asked of the host device, and {self.free_bytes()} are free")
        fence = _WIDE_FENCE if len(self._mappings) < _MOST_WIDE_FENCES and _has_addresses_to_spare() else _NARROW_FENCE
        fenced = _libc.mmap(None, size + 2 * fence, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        start = fenced + fence
        if fenced == -1 or _libc.mprotect(start, size, mmap.PROT_READ | mmap.PROT_WRITE):
            raise MemoryError(f"the system refused the host device {nbytes} bytes")
        self._mappings[start + size - aligned] = (fenced, size, fence)
        self._allocated += size
        self._library.ptx_add_allocation(start + size - aligned, aligned)
        return start + size - aligned

    def free(self, pointer: int) -> None:
        fenced, size, fence = self._mappings.pop(pointer)
        self._library.ptx_remove_allocation(pointer)
        _libc.munmap(fenced, size + 2 * fence)
        self._allocated -= size

    def free_bytes(self) -> int:
        return self.facts.memory_bytes - self._allocated

    def upload(self, pointer: int, data: np.ndarray) -> None:
        contiguous = np.ascontiguousarray(data)
        ctypes.memmove(pointer, contiguous.ctypes.data, contiguous.nbytes)

    def download(self, pointer: int, nbytes: int) -> np.ndarray:
        data = np.empty(nbytes, np.uint8)
        ctypes.memmove(data.ctypes.data, pointer, nbytes)
        return data

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        ctypes.memmove(destination, source, nbytes)

    def memset(self, pointer: int, byte: int, nbytes: int) -> None:
        ctypes.memset(pointer, byte, nbytes)

    def load(self, binary: Binary) -> HostKernel:
        kernel = self._kernels.pop(binary.key, None) or HostKernel(binary, self.facts)
        self._kernels[binary.key] = kernel
        if len(self._kernels) > _LOADED_KERNELS:
            del self._kernels[next(iter(self._kernels))]
        return kernel

    def tensor_map(self, spec: TensorMapSpec) -> bytes:
        return encode_tensor_map(spec, self.facts)

    def synchronize(self) -> None:
        """Nothing is ever pending."""

    def time(self, samples: Sequence[tuple[Work, Work]]) -> list[float]:
        milliseconds = []
        for prepare, work in samples:
            prepare()
            start = time.perf_counter()
            work()
            milliseconds.append((time.perf_counter() - start) * 1e3)
        return milliseconds
