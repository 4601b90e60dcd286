"""Launches the kernels of kernels/tensor_ops/. Every case runs several, so all that can be is remembered."""

import struct
from dataclasses import dataclass, field
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Binary, Build
from pipeline.device.protocol import Device, Geometry
from pipeline.resources import KERNELS
from pipeline.tensor.dtypes import DType
from pipeline.tensor.ref import TensorRef

_THREADS = 256
_FEWEST_ITEMS = 4  # for each thread, so that a small tensor starts few threads
_MOST_ITEMS = 32  # many short blocks reach more bandwidth than one resident grid
_REPORT_BYTES = 16384


@dataclass
class _Memory:
    report: int
    kernels: dict[Build, tuple[Binary, int]] = field(default_factory=dict)  # with the blocks that are resident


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
    kernels = _memory(device).kernels
    if not (known := kernels.get(build)):
        binary = compile_kernel(build, device.facts)
        known = kernels[build] = binary, device.load(binary).resident_blocks(_THREADS, 0)
    binary, resident = known
    warps = -(-items // (32 * _FEWEST_ITEMS))
    blocks = max(min(resident, -(-warps * 32 // _THREADS)), items // (_THREADS * _MOST_ITEMS))
    device.load(binary).bind(Geometry((blocks, 1, 1), (min(_THREADS, 32 * warps), 1, 1)), arguments)()


def launch_for_report(device: Device, build: Build, items: int, words: int, *arguments: bytes) -> np.ndarray:
    """Runs a kernel whose first parameter points at a report that starts as zeros. Returns its first 64-bit words."""
    report = _memory(device).report
    device.memset(report, 0, 8 * words)
    launch(device, build, items, address(report), *arguments)
    return device.download(report, 8 * words).view(np.uint64)


def _memory(device: Device) -> _Memory:
    if not (memory := _MEMORIES.get(device)):
        memory = _MEMORIES[device] = _Memory(device.allocate(_REPORT_BYTES))
    return memory
