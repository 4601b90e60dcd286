"""Turning a planned launch into work for a device."""

import math
import weakref
from collections.abc import Mapping

import numpy as np

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Binary, Parameter
from pipeline.device.host.runtime import HostLibrary
from pipeline.device.launch import (
    Argument,
    Contents,
    Launch,
    Pointer,
    PointerArray,
    Ref,
    Resident,
    Scalar,
    Stream,
    Struct,
    TensorMap,
)
from pipeline.device.launcher import STREAM, GpuLibrary, Library
from pipeline.device.parameters import POINTER_BYTES, Misfit, check_arguments, scalar_bytes, struct_layout, takes_ref
from pipeline.device.protocol import Device, Geometry, Kernel, TensorMapSpec, Work
from pipeline.errors import ConfigError, DeviceError, InvalidProblem, NotSupported
from pipeline.tensor.ref import TensorRef


def run(device: Device, launch: Launch, tensors: Mapping[str, TensorRef]) -> None:
    bind(device, launch, tensors)()


def bind(device: Device, launch: Launch, tensors: Mapping[str, TensorRef], binary: Binary | None = None) -> Work:
    """Whoever passes a binary has checked the arguments against it."""
    if binary is None:
        binary = compile_kernel(launch.build, device.facts)
        if len(launch.args) != len(binary.parameters):
            check_arguments(launch, binary, {})
    if launch.build.is_launcher:
        return Call(device, launch, tensors, binary)
    kernel = device.load(binary)
    packer = Packer(device, tensors)
    arguments = [packer.pack(*pair) for pair in zip(launch.args, binary.parameters, strict=True)]
    for name, value in launch.constants:
        _set_symbol(device, kernel, name, value, packer)
    shape = geometry(launch, kernel)
    if 0 in shape.grid:
        return lambda: None
    work = kernel.bind(shape, arguments)
    if packer.blocks:
        weakref.finalize(work, _free, device, packer.blocks).atexit = False
    return work


class Call:
    """Work that calls a launcher."""

    def __init__(self, device: Device, launch: Launch, tensors: Mapping[str, TensorRef], binary: Binary) -> None:
        self.library = open_library(device, launch, binary)
        packer = Packer(device, tensors)
        self._arguments = [packer.pack(*pair) for pair in zip(launch.args, binary.parameters, strict=True)]
        weakref.finalize(self, _free, device, packer.blocks).atexit = False

    def __call__(self) -> None:
        self.library.call(self._arguments)


def open_library(device: Device, launch: Launch, binary: Binary) -> Library:
    place = (launch.build, binary, launch.key)
    return GpuLibrary(*place) if device.facts.is_gpu else HostLibrary(device, *place)


def geometry(launch: Launch, kernel: Kernel) -> Geometry:
    block = launch.block or (kernel.best_block(launch.shared_bytes), 1, 1)
    grid = launch.grid
    if isinstance(grid, Resident):
        resident = kernel.resident_blocks(math.prod(block), launch.shared_bytes, launch.cluster)
        if not resident:
            raise NotSupported(f"the device cannot hold a block of {math.prod(block)} threads of this kernel")
        blocks = min(max(int(resident * grid.waves), 1), math.inf if grid.limit is None else grid.limit)
        across, *rest = launch.cluster or (1, 1, 1)
        grid = (math.ceil(blocks / (across * math.prod(rest))) * across, rest[0], rest[1])
    if launch.cluster and any(size % step for size, step in zip(grid, launch.cluster, strict=True)):
        raise InvalidProblem(f"a grid of {grid} is not a multiple of the cluster {launch.cluster}")
    return Geometry(grid, block, launch.shared_bytes, launch.cluster, launch.cooperative, launch.overlap)


def _set_symbol(device: Device, kernel: Kernel, name: str, value: Argument, packer: "Packer") -> None:
    pointer, size = kernel.symbol(name)
    try:
        data = packer.pack(value)
    except Misfit as misfit:
        raise ConfigError(f"kernel.constants.{name}: {misfit}. Give a typed value, such as {{f32: 1.5}}.") from None
    if len(data) > size or (len(data) < size and isinstance(value, Scalar)):
        raise ConfigError(
            f"kernel.constants.{name}: the value is {len(data)} bytes, but the symbol is {size}. Match their types."
        )
    device.upload(pointer, np.frombuffer(data, np.uint8))


def _free(device: Device, blocks: list[int]) -> None:
    try:
        for block in blocks:
            device.free(block)
    except DeviceError:
        pass  # the context is gone, and its memory with it


class Packer:
    def __init__(self, device: Device, tensors: Mapping[str, TensorRef]) -> None:
        self._device, self._tensors = device, tensors
        self.blocks: list[int] = []  # device memory that the arguments point to

    def pack(self, argument: Argument, parameter: Parameter | None = None) -> bytes:
        match argument:
            case Scalar():
                return scalar_bytes(argument, parameter)
            case Stream():
                return STREAM.to_bytes(POINTER_BYTES, "little")
            case Pointer(None):
                return bytes(POINTER_BYTES)
            case Pointer(str(tensor), offset):
                ref = self._tensors[tensor]
                address = ref.pointer + offset * ref.spec.dtype.bits // 8
                if parameter and takes_ref(parameter):
                    return TensorRef(address, ref.spec).pack()
                return address.to_bytes(POINTER_BYTES, "little")
            case Ref(tensor):
                return self._tensors[tensor].pack()
            case PointerArray(pointers):
                return self._on_device(b"".join(map(self.pack, pointers)))
            case Contents(tensor):
                ref = self._tensors[tensor]
                return self._device.download(ref.pointer, ref.spec.nbytes).tobytes()
            case TensorMap():
                encoded = self._device.tensor_map(describe_map(argument, self._tensors[argument.tensor]))
                return self._on_device(encoded) if parameter and parameter.kind == "pointer" else encoded
        assert isinstance(argument, Struct)
        offsets, size = struct_layout(argument, {name: ref.spec for name, ref in self._tensors.items()})
        packed = bytearray(size)
        for offset, data in zip(offsets, map(self.pack, argument.fields), strict=True):
            packed[offset : offset + len(data)] = data
        return bytes(packed)

    def _on_device(self, data: bytes) -> bytes:
        self.blocks.append(self._device.allocate(len(data)))
        self._device.upload(self.blocks[-1], np.frombuffer(data, np.uint8))
        return self.blocks[-1].to_bytes(POINTER_BYTES, "little")


def describe_map(tensor_map: TensorMap, ref: TensorRef) -> TensorMapSpec:
    spec = ref.spec
    extent, stride_bytes = tensor_map.extent, tensor_map.stride_bytes or ()
    if extent is None:
        if spec.strides is None or 1 not in spec.strides:
            raise InvalidProblem(
                f"tensor map: {spec.name} is {spec.layout.name} with no contiguous axis, which TMA needs"
            )
        axes = sorted(zip(spec.strides, spec.extent, strict=True))
        if spec.batch > 1:
            axes.append((spec.batch_stride, spec.batch))
        extent = tuple(size for _, size in axes)
        stride_bytes = tuple(stride * spec.dtype.bits // 8 for stride, _ in axes[1:])
    return TensorMapSpec(
        pointer=ref.pointer + tensor_map.offset_bytes,
        dtype=tensor_map.dtype or spec.dtype.name,
        extent=extent,
        stride_bytes=stride_bytes,
        box=tensor_map.box,
        swizzle=tensor_map.swizzle,
        l2_promotion=tensor_map.l2_promotion,
        steps=tensor_map.steps,
        corners=tensor_map.corners,
    )
