"""Logical values to and from a tensor on a device, whatever its layout and packing."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from pipeline.device.protocol import Device
from pipeline.errors import NotSupported
from pipeline.tensor.convert import convert
from pipeline.tensor.files import flat_chunks
from pipeline.tensor.packing import decode, pack, unpack
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.tensor_kernels import address, launch, tensor_build
from pipeline.tensor_ops.walk import plan_walk

CHUNK_BYTES = 16 << 20
SMALL_CAPACITY = 1 << 19  # up to this many elements, NumPy rearranges a tensor sooner than a kernel compiles


def download(device: Device, ref: TensorRef) -> np.ndarray:
    spec = ref.spec
    values = np.empty(spec.size, spec.dtype.numpy)
    start = 0
    for chunk in download_chunks(device, ref, CHUNK_BYTES):
        values[start : start + chunk.size] = chunk
        start += chunk.size
    return values.reshape(spec.shape)


def download_chunks(device: Device, ref: TensorRef, chunk_bytes: int = CHUNK_BYTES) -> Iterator[np.ndarray]:
    """Flat arrays of at most `chunk_bytes` (but at least one element), in C order."""
    spec = ref.spec
    length = max(1, min(chunk_bytes // spec.dtype.numpy.itemsize, spec.size))
    spans = ((start, min(length, spec.size - start)) for start in range(0, spec.size, length))
    if _is_small(spec) and not _is_flat(spec):
        values = unpack(device.download(ref.pointer, spec.nbytes), spec).reshape(-1)
        yield from (values[start : start + count] for start, count in spans)
    else:
        yield from (download_span(device, ref, start, count) for start, count in spans)


def download_span(device: Device, ref: TensorRef, start: int, count: int) -> np.ndarray:
    """The values at `count` logical indices."""
    spec, itemsize = ref.spec, ref.spec.dtype.numpy.itemsize
    if _is_flat(spec):
        return decode(_read(device, ref.pointer + start * itemsize, count, spec), spec.dtype)
    with _staging(device, count * itemsize) as flat:
        _move(device, ref, flat, start, count, into_tensor=False)
        return decode(_read(device, flat, count, spec), spec.dtype)


def upload(device: Device, ref: TensorRef, values: ArrayLike) -> None:
    """Converts the values, which must broadcast to the tensor's shape. Padding is left as it is."""
    upload_chunks(device, ref, flat_chunks(np.broadcast_to(values, ref.spec.shape)))


def upload_chunks(device: Device, ref: TensorRef, chunks: Iterable[np.ndarray]) -> None:
    """Takes all the values, as flat arrays in C order."""
    spec = ref.spec
    if not spec.size:
        return
    converted = (np.ascontiguousarray(convert(chunk, spec.dtype)) for chunk in chunks)
    if not _is_flat(spec) and (_is_small(spec) or spec.overlaps):  # threads would race for an overlapping element
        storage = device.download(ref.pointer, spec.nbytes) if spec.has_padding else None
        return device.upload(ref.pointer, pack(np.concatenate(list(converted)), spec, storage))
    start = 0
    for chunk in converted:
        upload_span(device, ref, start, chunk)
        start += chunk.size


def upload_span(device: Device, ref: TensorRef, start: int, values: np.ndarray) -> None:
    """Values of the tensor's own type, from a logical index on. Its elements must not overlap."""
    raw = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    if _is_flat(ref.spec):
        return device.upload(ref.pointer + start * values.itemsize, raw)
    with _staging(device, raw.nbytes) as flat:
        device.upload(flat, raw)
        _move(device, ref, flat, start, values.size, into_tensor=True)


def _is_flat(spec: TensorSpec) -> bool:
    return not spec.size or (spec.is_contiguous and spec.dtype.bits >= 8)


def _is_small(spec: TensorSpec) -> bool:
    return max(spec.capacity, spec.size) <= SMALL_CAPACITY


def _read(device: Device, pointer: int, count: int, spec: TensorSpec) -> np.ndarray:
    return device.download(pointer, count * spec.dtype.numpy.itemsize).view(spec.dtype.numpy)


def _move(device: Device, ref: TensorRef, flat: int, start: int, count: int, into_tensor: bool) -> None:
    dtype = ref.spec.dtype
    chunk = struct.pack("qqiiq", start, start + count, dtype.part.bits, dtype.parts, into_tensor)
    walk = plan_walk(ref.spec, "logical")
    launch(device, tensor_build("transfer"), count, address(ref), address(flat), walk.argument, chunk)


@contextmanager
def _staging(device: Device, nbytes: int) -> Iterator[int]:
    try:
        pointer = device.allocate(nbytes)
    except MemoryError:
        raise NotSupported(f"The device has no room left for a transfer buffer of {nbytes} bytes.") from None
    try:
        yield pointer
    finally:
        device.synchronize()
        device.free(pointer)
