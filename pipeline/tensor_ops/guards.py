"""Poison, and the check that a kernel left it alone outside a tensor's elements.

Both are for tensors from Allocations, which have guard bands.
"""

import struct
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from pipeline.device.allocations import GUARD_BYTES
from pipeline.device.protocol import Device
from pipeline.tensor.packing import padding_cells
from pipeline.tensor.poison import poison_word
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.tensor_kernels import address, launch, request_report, tensor_build
from pipeline.tensor_ops.walk import plan_walk, stored_region

GUARDS_BUILD = tensor_build("guards")


def poison(device: Device, ref: TensorRef, variant: int = 0) -> None:
    """Covers the whole capacity and both guard bands."""
    items = (ref.spec.nbytes + 2 * GUARD_BYTES) // 16
    launch(device, GUARDS_BUILD, _light(items), address(0), address(ref), *_arguments(ref.spec, variant))


def trespass(device: Device, ref: TensorRef, variant: int = 0) -> str | None:
    """Describes what has been written to the guard bands and the padding since they were poisoned."""
    return request_trespass(device, ref, variant)()


def request_trespass(device: Device, ref: TensorRef, variant: int) -> Callable[[], str | None]:
    spec = ref.spec
    items = (2 * GUARD_BYTES + spec.nbytes * _scans_padding(spec)) // 8
    report = request_report(device, GUARDS_BUILD, _light(items), 6, address(ref), *_arguments(spec, variant))
    return lambda: _describe(device, ref, variant, report())


def _describe(device: Device, ref: TensorRef, variant: int, report: np.ndarray) -> str | None:
    spec = ref.spec
    before, padding, after = ((count, nearest ^ 2**64 - 1) for count, nearest in report.reshape(3, 2).tolist())
    if spec.has_padding and spec.is_tangled:
        padding = _written_padding(device, ref, variant)

    findings = []
    width = spec.dtype.part.bits
    for (count, distance), place in ((after, "past the end"), (before, "before the start")):
        if count:
            findings.append(f"{_amount(count * width)} written {_amount(distance * width)} {place}")
    if padding[0]:
        offset = padding[1] // spec.dtype.parts
        findings.append(f"{_amount(padding[0] * width)} written to padding, first at element offset {offset}")
    return ", and ".join(findings) or None


def _light(items: int) -> int:
    """An item here is one store or one load, so a thread takes more of them."""
    return items // 8


def _scans_padding(spec: TensorSpec) -> bool:
    return spec.has_padding and not spec.is_tangled and (spec.overlaps or spec.size < spec.capacity)


@lru_cache(maxsize=1024)
def _arguments(spec: TensorSpec, variant: int) -> tuple[bytes, bytes]:
    width, capacity = spec.dtype.part.bits, spec.capacity * spec.dtype.parts
    territory = struct.pack(
        "Q4qii",
        poison_word(spec.name, spec.dtype, variant),
        GUARD_BYTES // 8,
        0 if _scans_padding(spec) else capacity,
        capacity,
        (spec.nbytes + GUARD_BYTES) * 8 // width,
        width,
        spec.dtype.parts,
    )
    return plan_walk(spec, "unindexed", region=stored_region(spec)).argument, territory


def _written_padding(device: Device, ref: TensorRef, variant: int) -> tuple[int, int]:
    """For strides too tangled for the kernel to tell padding from elements: how many parts, and the first."""
    spec = ref.spec
    storage = device.download(ref.pointer, spec.nbytes)
    word = np.array([poison_word(spec.name, spec.dtype, variant)], np.uint64)
    offsets, cells = padding_cells(storage ^ np.resize(word.view(np.uint8), spec.nbytes), spec)
    written = offsets[cells != np.zeros(1, cells.dtype)]
    return written.size * spec.dtype.parts, int(written[0]) * spec.dtype.parts if written.size else 0


def _amount(bits: int) -> str:
    count, unit = (bits, "bit") if bits % 8 else (bits // 8, "byte")
    return f"{count} {unit}{'s' * (count != 1)}"
