"""A caller's arrays: NumPy's, PyTorch's, CuPy's, and any other that DLPack describes. Nothing here copies one."""

import ctypes
import math
import sys
from collections.abc import Callable, Hashable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import ConfigError
from pipeline.subjects.python.arrays import Strided

LEGACY_STREAM = 1  # how DLPack and the runtime name the default stream


class Described(NamedTuple):
    item: str  # NumPy's name for the type
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in items
    gpu: int | None  # None: it is in the host's memory
    is_writable: bool = True

    @property
    def place(self) -> str:
        return "the CPU" if self.gpu is None else f"GPU {self.gpu}"


class Library:
    """`signature` and `pointer` run on every call, so each is one quick function."""

    name: str
    signature: Callable[[Any], Hashable]  # equal for arrays that are described alike, and of one library
    pointer: Callable[[Any], int]

    def describe(self, name: str, array: Any) -> Described:
        raise NotImplementedError

    def maker(self, name: str, like: Any, layout: Strided) -> Callable[[], Any]:
        """A call that makes an array on the device of `like`."""
        raise NotImplementedError

    def stream(self, gpu: int) -> Callable[[], int]:
        """A call that gives the current stream."""
        return int


class _Numpy(Library):
    name = "numpy"
    signature = attrgetter("dtype", "shape", "strides", "flags.writeable")
    pointer = attrgetter("ctypes.data")

    def describe(self, name: str, array: np.ndarray) -> Described:
        return Described(str(array.dtype), array.shape, _in_items(name, array), None, array.flags.writeable)

    def maker(self, name: str, like: Any, layout: Strided) -> Callable[[], Any]:
        nbytes, strides = span(layout), layout.byte_strides
        return lambda: np.ndarray(layout.shape, layout.item, np.empty(nbytes, np.uint8), 0, strides)


class _Torch(Library):
    name = "torch"

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self.pointer = self._torch.Tensor.data_ptr

    @staticmethod
    def signature(x: Any) -> Hashable:
        dtype = x.dtype
        return dtype, x.shape, x.stride(), x.device, x.is_neg() or (dtype.is_complex and x.is_conj())

    def describe(self, name: str, array: Any) -> Described:
        if array.device.type not in ("cpu", "cuda"):
            raise ConfigError(f"{name}: it is on the device {array.device}. Move it to the CPU or to a CUDA GPU.")
        if array.is_conj() or array.is_neg():
            raise ConfigError(f"{name}: its memory does not hold its values yet. Use resolve_conj().resolve_neg().")
        return Described(
            str(array.dtype).removeprefix("torch."), tuple(array.shape), array.stride(), array.device.index
        )

    def maker(self, name: str, like: Any, layout: Strided) -> Callable[[], Any]:
        model = self._torch.empty(0, dtype=getattr(self._torch, layout.item.name), device=like.device)
        return partial(model.new_empty_strided, layout.shape, layout.strides)  # quicker than naming them each time

    def stream(self, gpu: int) -> Callable[[], int]:
        return partial(self._torch._C._cuda_getCurrentRawStream, gpu)  # as Triton does: the public way makes an object


class _Cupy(Library):
    name = "cupy"
    signature = attrgetter("dtype", "shape", "strides", "data.device_id", "__class__")
    pointer = attrgetter("data.ptr")

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def describe(self, name: str, array: Any) -> Described:
        return Described(str(array.dtype), array.shape, _in_items(name, array), array.data.device_id)

    def maker(self, name: str, like: Any, layout: Strided) -> Callable[[], Any]:
        cupy, device, nbytes, strides = self._cupy, like.device, span(layout), layout.byte_strides

        def make() -> Any:
            with device:
                return cupy.ndarray(layout.shape, layout.item, cupy.cuda.alloc(nbytes), strides)

        return make

    def stream(self, gpu: int) -> Callable[[], int]:
        return lambda: self._cupy.cuda.get_current_stream(gpu).ptr


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")),
        *(("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("shape", "strides")),
        ("byte_offset", ctypes.c_uint64),
    )


class _DLPack(Library):
    """It has no current stream to ask for. The array's library orders its own work before the default stream."""

    name = "DLPack"
    _CPU, _CUDA, _MANAGED = 1, 2, 13
    _KINDS = ("int{}", "uint{}", "float{}", "handle", "bfloat{}", "complex{}", "bool")
    _FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
    _ITEMS = dict(enumerate((*_KINDS, *map("float8_{}".format, _FLOAT8))))  # noqa: RUF012
    _contents = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )

    def __init__(self) -> None:
        self.signature = lambda array: (repr(type(array)), self._read("an array", array)[1])
        self.pointer = lambda array: self._read("an array", array)[0]

    def describe(self, name: str, array: Any) -> Described:
        return self._read(name, array)[1]

    def maker(self, name: str, like: Any, layout: Strided) -> Callable[[], Any]:
        is_packed = layout.strides == packed_strides(layout.shape)
        space = like.__array_namespace__() if hasattr(like, "__array_namespace__") else None
        if not (is_packed and hasattr(space, layout.item.name)):
            raise ConfigError(f"{name}: kernelbed cannot make this array with {type(like).__module__}. Pass one in.")
        return partial(space.empty, layout.shape, dtype=getattr(space, layout.item.name), device=like.device)  # type: ignore[union-attr]

    def _read(self, name: str, array: Any) -> tuple[int, Described]:
        kind, gpu = array.__dlpack_device__()
        if kind not in (self._CPU, self._CUDA, self._MANAGED):
            raise ConfigError(f"{name}: it is on a DLPack device of type {kind}. Move it to the CPU or to a CUDA GPU.")
        try:
            capsule = array.__dlpack__(stream=None if kind == self._CPU else LEGACY_STREAM)
        except BufferError as error:
            raise ConfigError(f"{name}: its library will not share it: {error}") from None
        tensor = self._contents(capsule, b"dltensor").contents
        shape = tuple(tensor.shape[: tensor.ndim])
        strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else packed_strides(shape)
        item = self._ITEMS.get(tensor.code if tensor.lanes == 1 else -1, "an unknown type").format(tensor.bits)
        return tensor.data + tensor.byte_offset, Described(item, shape, strides, None if kind == self._CPU else gpu)


class _Libraries(dict[type, Library | None]):
    """By an array's type. None for what is no array."""

    def __missing__(self, kind: type) -> Library | None:
        packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
        library: type[Library] | None = None
        if hasattr(kind, "__dlpack__"):
            library = next((each for each in (_Torch, _Cupy, _Numpy) if each.name in packages), _DLPack)
        self[kind] = library() if library else None
        return self[kind]


LIBRARIES = _Libraries()


class _Signers(dict[type, Callable[[Any], Hashable]]):
    """By an argument's type, whether or not it is an array."""

    def __missing__(self, kind: Any) -> Callable[[Any], Hashable]:
        library = LIBRARIES[kind]
        self[kind] = library.signature if library else (lambda x: (kind, x)) if kind.__hash__ else repr
        return self[kind]


SIGNERS = _Signers()


def describe_all(arrays: dict[str, Any]) -> tuple[Library, dict[str, Described]]:
    """They must be of one library, which decides the stream, and on one device."""
    libraries = {}
    for name, array in arrays.items():
        if not (library := LIBRARIES[type(array)]):
            raise ConfigError(f"{name}: this is a {type(array).__name__}. Pass a NumPy, PyTorch or DLPack array.")
        libraries[name] = library
    described = {name: libraries[name].describe(name, array) for name, array in arrays.items()}
    first = next(iter(arrays))
    for name, each in described.items():
        if each.gpu != described[first].gpu:
            raise ConfigError(
                f"{name}: it is on {each.place}, and {first} on {described[first].place}. Use one device."
            )
        if libraries[name].name != libraries[first].name:
            theirs, usual = libraries[name].name, libraries[first].name
            raise ConfigError(f"{name}: it is a {theirs} array, and {first} a {usual} one. Use one library.")
    return libraries[first], described


def packed_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def span(layout: Strided) -> int:
    """The bytes from its first element to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(layout.shape, layout.strides, strict=True))
    return (last + 1) * layout.item.itemsize if all(layout.shape) else 0


def _in_items(name: str, array: Any) -> tuple[int, ...]:
    if any(stride % array.itemsize for stride in array.strides):
        raise ConfigError(f"{name}: its strides, {array.strides} bytes, are not whole elements. Pass a copy.")
    return tuple(stride // array.itemsize for stride in array.strides)
