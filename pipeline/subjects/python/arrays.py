"""NumPy, PyTorch and CuPy arrays over the bed's own memory. A library is imported only when it is asked for."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, cached_property
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.device.protocol import Device, DeviceFacts
from pipeline.errors import NotInstalled, NotSupported
from pipeline.tensor.convert import widen
from pipeline.tensor.dtypes import DType
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.transfer import download


class Strided(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in items
    item: np.dtype

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.item.itemsize for stride in self.strides)


class Placement(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def as_strided(spec: TensorSpec) -> Strided:
    """An interleaved axis becomes two, and a sub-byte type's fastest axis counts bytes. Failing that, it is flat."""
    axes = [
        pair
        for extent, stride, group in spec.axes
        for pair in ([(extent, stride)] if group == 1 else [(-(-extent // group), stride), (group, 1)])
    ]
    item = spec.dtype.numpy
    if (per_byte := 8 // spec.dtype.bits) > 1:
        item = np.dtype(np.uint8)
        steps = [stride for extent, stride in axes if extent > 1 and stride % per_byte]
        if steps != [1]:
            return Strided((spec.nbytes,), (1,), item)
        axes = [(-(-extent // per_byte), 1) if stride == 1 else (extent, stride // per_byte) for extent, stride in axes]
    shape, strides = zip(*axes, strict=True)
    return Strided(shape, strides, item)


class Arrays:
    """What the bed needs of an array library, on one device."""

    def __init__(self, library: Any, facts: DeviceFacts) -> None:
        self.library, self.facts = library, facts

    def view(self, ref: TensorRef) -> Any:
        """The tensor itself, with no copy."""
        raise NotImplementedError

    def asarray(self, value: Any) -> Any:
        return self.library.asarray(value)

    def on_device(self, value: Any) -> Any:
        return self.asarray(value)

    def to_numpy(self, array: Any) -> np.ndarray:
        raise NotImplementedError

    def widen(self, array: Any, copy: bool = False) -> Any:
        """As float64, int64 or complex128; a copy is contiguous. A mask becomes numbers, and uint64 stays."""
        raise NotImplementedError

    def widened(self, device: Device, ref: TensorRef) -> Any:
        """A copy of a tensor's logical values, as a reference takes them."""
        dtype = ref.spec.dtype
        if dtype.bits < 8 or ref.spec.strides is None or (dtype.bits == 8 and not self._computes_in(dtype)):
            return self.on_device(widen(download(device, ref), dtype))  # no view holds these values
        return self.view(ref) != 0 if dtype.name == "bool" else self.widen(self.view(ref), copy=True)

    @contextmanager
    def borrowing(self) -> Iterator[Self]:
        """Around work whose memory the bed needs back."""
        try:
            yield self
        finally:
            self.release_memory()

    def _computes_in(self, dtype: DType) -> bool:
        return True

    def placement(self, array: Any) -> Placement:
        raise NotImplementedError

    def can_write(self, array: Any) -> bool:
        return 0 not in self.placement(array).strides

    def begin_case(self) -> None:
        """Keeps earlier cases from changing how this one runs."""

    def release_memory(self) -> None:
        """Gives back to the device what the library holds in reserve."""

    def forget_error(self) -> None:
        """Of a capture that failed, which the library would take for its next launch's."""

    def side_stream(self) -> AbstractContextManager[int]:
        """Makes current a stream that is ordered with the bed's, and that can be captured as the bed's cannot."""
        raise NotImplementedError

    def private_memory(self) -> AbstractContextManager[object]:
        """What is allocated within it goes to nothing else, even once freed, while the object that it gives lives."""
        raise NotImplementedError


class Numpy(Arrays):
    def view(self, ref: TensorRef) -> np.ndarray:
        layout = as_strided(ref.spec)
        return np.ndarray(layout.shape, layout.item, _host_bytes(ref), strides=layout.byte_strides)

    def placement(self, array: np.ndarray) -> Placement:
        return Placement(array.ctypes.data, array.shape, array.strides)

    def can_write(self, array: np.ndarray) -> bool:
        return array.flags.writeable


class Torch(Arrays):
    def __init__(self, library: Any, facts: DeviceFacts) -> None:
        super().__init__(library, facts)
        self._device = f"cuda:{facts.ordinal}" if facts.is_gpu else "cpu"
        if facts.is_gpu:
            if not library.cuda.is_available():
                raise NotInstalled(f"torch {library.__version__} cannot use this GPU. Install a build for its CUDA.")
            library.cuda.set_device(facts.ordinal)

    def view(self, ref: TensorRef) -> Any:
        torch, (shape, strides, item) = self.library, as_strided(ref.spec)
        dtype = getattr(torch, item.name)
        if not ref.spec.nbytes:
            return torch.empty(shape, dtype=dtype, device=self._device)
        memory = torch.as_tensor(_device_bytes(ref) if self.facts.is_gpu else _host_bytes(ref)).untyped_storage()
        return torch.empty(0, dtype=dtype, device=self._device).set_(memory, 0, shape, strides)

    def asarray(self, value: Any) -> Any:
        return self.library.as_tensor(np.asarray(value) if np.isscalar(value) else value).detach()

    def on_device(self, value: Any) -> Any:
        return self.asarray(value.copy() if isinstance(value, np.ndarray) else value).to(self._device)

    def to_numpy(self, array: Any) -> np.ndarray:
        return array.numpy(force=True)

    def widen(self, array: Any, copy: bool = False) -> Any:
        layout = self.library.contiguous_format if copy else self.library.preserve_format
        return array.to(getattr(self.library, _wide(array)), copy=copy, memory_format=layout)

    def placement(self, array: Any) -> Placement:
        return Placement(array.data_ptr(), array.shape, array.stride())

    def can_write(self, array: Any) -> bool:
        return super().can_write(array) and not array.is_inference()

    def begin_case(self) -> None:
        # By default a second size gets slower code for any size, and after the eighth nothing is compiled at all.
        if dynamo := sys.modules.get("torch._dynamo"):
            dynamo.config.automatic_dynamic_shapes = False
            dynamo.config.cache_size_limit = dynamo.config.accumulated_cache_size_limit = sys.maxsize

    def release_memory(self) -> None:
        self.library.cuda.empty_cache()

    def forget_error(self) -> None:
        with suppress(RuntimeError):
            self.library.ones(1, device=self._device)

    @contextmanager
    def side_stream(self) -> Iterator[int]:
        # A backward pass stays in this thread, since only this thread's allocations are made private.
        with self.library.cuda.stream(self._stream), self.library.autograd.set_multithreading_enabled(False):
            yield self._stream.cuda_stream

    @contextmanager
    def private_memory(self) -> Iterator[object]:
        with self.library.cuda.use_mem_pool(pool := self.library.cuda.MemPool()):
            yield pool

    @cached_property
    def _stream(self) -> Any:
        from pipeline.device.cuda.capture import blocking_stream

        return self.library.cuda.ExternalStream(blocking_stream())


class Cupy(Arrays):
    def __init__(self, library: Any, facts: DeviceFacts) -> None:
        super().__init__(library, facts)
        library.cuda.Device(facts.ordinal).use()
        self._stream = library.cuda.Stream(non_blocking=False)

    def view(self, ref: TensorRef) -> Any:
        cuda, layout = self.library.cuda, as_strided(ref.spec)
        memory = cuda.MemoryPointer(cuda.UnownedMemory(ref.pointer, ref.spec.nbytes, None, self.facts.ordinal), 0)
        return self.library.ndarray(layout.shape, layout.item, memory, layout.byte_strides)

    def to_numpy(self, array: Any) -> np.ndarray:
        return array.get()

    def widen(self, array: Any, copy: bool = False) -> Any:
        return array.astype(_wide(array), order="C" if copy else "K", copy=copy)

    def _computes_in(self, dtype: DType) -> bool:
        return dtype.is_integer

    def placement(self, array: Any) -> Placement:
        return Placement(array.data.ptr, array.shape, array.strides)

    def release_memory(self) -> None:
        self.library.get_default_memory_pool().free_all_blocks()

    @contextmanager
    def side_stream(self) -> Iterator[int]:
        with self._stream:
            yield self._stream.ptr

    @contextmanager
    def private_memory(self) -> Iterator[object]:
        pool = self.library.cuda.MemoryPool()
        with self.library.cuda.using_allocator(pool.malloc):
            yield pool


_LIBRARIES = {"numpy": Numpy, "torch": Torch, "cupy": Cupy}


@cache
def arrays_of(name: str, facts: DeviceFacts, key: str) -> Arrays:
    if name == "numpy" and facts.is_gpu:
        raise NotSupported(f"{key}: NumPy cannot reach a GPU's memory. Use torch or cupy, or device=host.")
    if name == "cupy" and not facts.is_gpu:
        raise NotSupported(f"{key}: CuPy needs a GPU. On the host device, use numpy or torch.")
    try:
        library = import_module(name)
    except (ImportError, OSError) as error:
        raise NotInstalled(f"{key}: {name} cannot be imported ({error}). Install it beside kernelbed.") from None
    return _LIBRARIES[name](library, facts)


def _wide(array: Any) -> str:
    kinds = {"complex": "complex128", "float": "float64", "uint64": "uint64"}
    return next((wide for kind, wide in kinds.items() if kind in str(array.dtype)), "int64")


def _host_bytes(ref: TensorRef) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_uint8 * ref.spec.nbytes).from_address(ref.pointer))


def _device_bytes(ref: TensorRef) -> object:
    interface = {"shape": (ref.spec.nbytes,), "typestr": "|u1", "data": (ref.pointer, False), "version": 2}
    return SimpleNamespace(__cuda_array_interface__=interface)
