"""Launches the kernels of kernels/tensor_ops/. Every case runs several, so all that can be is remembered."""

import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.device.protocol import Device, Geometry, Kernel, Work
from pipeline.resources import KERNELS
from pipeline.tensor.dtypes import DType
from pipeline.tensor.ref import TensorRef

_THREADS = 256
_FEWEST_ITEMS = 4  # for each thread, so that a small tensor starts few threads
_MOST_ITEMS = 32  # many short blocks reach more bandwidth than one resident grid
_REPORT_WORDS = 2048
_LAUNCHES_KEPT = 1024


@dataclass
class _Batch:
    """Reports that are downloaded together, since a wait for each would cost more than its kernel."""

    used: int = 0
    words: np.ndarray | None = None


@dataclass
class _Memory:
    reports: int
    batch: _Batch = field(default_factory=_Batch)
    kernels: dict[Build, tuple[Kernel, int]] = field(default_factory=dict)  # with the blocks that are resident
    bound: dict[Hashable, Work] = field(default_factory=dict)  # memory is reused, so the same launches come again


_MEMORIES: WeakKeyDictionary[Device, _Memory] = WeakKeyDictionary()


@cache
def tensor_build(name: str, *types: DType) -> Build:
    arguments = f"<{', '.join(dtype.cuda for dtype in types)}>" if types else ""
    return Build(KERNELS / "tensor_ops" / f"{name}.cu", f"kb::{name}{arguments}")


def address(target: TensorRef | int) -> bytes:
    if isinstance(target, TensorRef) and target.bit:
        raise ValueError(f"{target.spec.name} must start on a byte")
    return struct.pack("Q", target.pointer if isinstance(target, TensorRef) else target)


def launch(device: Device, build: Build, items: int, *arguments: bytes) -> None:
    if not items:
        return
    bound, key = _memory(device).bound, (build, items, arguments)
    if not (work := bound.get(key)):
        if len(bound) == _LAUNCHES_KEPT:
            bound.clear()
        work = bound[key] = _bind(device, build, items, arguments)
    work()


def _bind(device: Device, build: Build, items: int, arguments: Sequence[bytes]) -> Work:
    kernels = _memory(device).kernels
    if not (known := kernels.get(build)):
        kernel = device.load(compile_kernel(build, device.facts))
        known = kernels[build] = kernel, kernel.resident_blocks(_THREADS, 0)
    kernel, resident = known
    warps = -(-items // (32 * _FEWEST_ITEMS))
    blocks = max(min(resident, -(-warps * 32 // _THREADS)), items // (_THREADS * _MOST_ITEMS))
    return kernel.bind(Geometry((blocks, 1, 1), (min(_THREADS, 32 * warps), 1, 1)), arguments)


def request_report(device: Device, build: Build, items: int, words: int, *arguments: bytes) -> Callable[[], np.ndarray]:
    """Queues a kernel whose first parameter points at a report that starts as zeros. The result waits for its words."""
    memory = _memory(device)
    if memory.batch.used + words > _REPORT_WORDS:
        _download(device, memory.batch)
    batch, start = memory.batch, memory.batch.used
    if not start:
        device.memset(memory.reports, 0, 8 * _REPORT_WORDS)
    batch.used += words
    launch(device, build, items, address(memory.reports + 8 * start), *arguments)
    return lambda: _download(device, batch)[start : start + words]


def _download(device: Device, batch: _Batch) -> np.ndarray:
    if batch.words is None:
        memory = _memory(device)
        batch.words = device.download(memory.reports, 8 * batch.used).view(np.uint64)
        memory.batch = _Batch()
    return batch.words


def _memory(device: Device) -> _Memory:
    if not (memory := _MEMORIES.get(device)):
        memory = _MEMORIES[device] = _Memory(device.allocate(8 * _REPORT_WORDS))
    return memory
