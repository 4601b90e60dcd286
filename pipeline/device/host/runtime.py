"""The CUDA runtime that a launcher finds on the host device. kernels/launcher/host.cpp asks, and this answers."""

import ctypes
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from typing import Any

from pipeline.compiler.program import Binary, Build
from pipeline.device.launcher import LauncherError, Library, text_at
from pipeline.device.protocol import Device, Geometry, Kernel, TensorMapSpec
from pipeline.errors import NotSupported

_USUAL_SHARED_BYTES = 48 << 10  # what a kernel gets without opting in
# By CUtensorMapDataType and CUtensorMapSwizzle.
_MAP_TYPES = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32", "tf32", "tf32")
_SWIZZLES = (0, 32, 64, 128)


class HostLibrary(Library):
    def __init__(self, device: Device, build: Build, binary: Binary, key: str) -> None:
        super().__init__(build, binary.host_library or binary.path, key)
        self._device = device
        self._library.kb_variable.restype = ctypes.c_char_p
        names = takewhile(bool, (self._library.kb_variable(ctypes.c_size_t(index)) for index in count()))
        self._variables = {name.decode(): name.decode() for name in names}
        self._kernels = {each.lowered_name: replace(each, lowered_symbols=self._variables) for each in binary.kernels}
        # Each kernel is loaded with variables of its own. Between launches their values are kept in the first's.
        self._home = device.load(self._kernels[binary.kernels[0].lowered_name])
        self._allowed: dict[str, int] = {}
        self._blocks: set[int] = set()
        self._when_dropped(partial(_free_all, device, self._blocks))

    def launch(self, name: int, arguments: int, shared_bytes: int, is_cooperative: int, *sizes: Any) -> None:
        binary, kernel = self._binary(name), self._kernel(name)
        if self.allowed_shared(name) < shared_bytes <= self._device.facts.shared_bytes_per_block:
            raise LauncherError(
                f"{self._name} launched with {shared_bytes} bytes of dynamic shared memory, and the kernel may have "
                f"{self.allowed_shared(name)}. Raise cudaFuncAttributeMaxDynamicSharedMemorySize first."
            )
        geometry = Geometry(sizes[:3], sizes[3:6], shared_bytes, sizes[6:] if sizes[6] else None, bool(is_cooperative))
        addresses = _array(arguments, ctypes.c_void_p, len(binary.parameters))
        values = [ctypes.string_at(at, each.size) for at, each in zip(addresses, binary.parameters, strict=True)]
        self._move_variables(self._home, kernel)
        kernel.bind(geometry, values)()
        self._move_variables(kernel, self._home)

    def allow_shared(self, name: int, nbytes: int) -> None:
        needed, limit = (
            nbytes + self._binary(name).resources.static_shared_bytes,
            self._device.facts.shared_bytes_per_block,
        )
        if needed > limit:
            raise NotSupported(f"{self._name} asks for {needed} bytes of shared memory, and a block may have {limit}")
        self._allowed[text_at(name)] = nbytes

    def allowed_shared(self, name: int) -> int:
        return self._allowed.get(text_at(name), _USUAL_SHARED_BYTES - self._binary(name).resources.static_shared_bytes)

    def resource(self, name: int, which: int) -> int | None:
        return getattr(self._binary(name).resources, text_at(which))

    def resident_blocks(self, name: int, threads: int, shared_bytes: int, cluster: int) -> int:
        return self._kernel(name).resident_blocks(threads, shared_bytes, (cluster, 1, 1))

    def address(self, variable: int) -> int:
        return self._home.symbol(text_at(variable))[0]

    def allocate(self, nbytes: int) -> int:
        self._blocks.add(block := self._device.allocate(nbytes))
        self._device.memset(block, 0xFF, nbytes)  # fresh pages hold zeros, which a GPU does not promise
        return block

    def free(self, block: int) -> None:
        if block in self._blocks:
            self._blocks.remove(block)
            self._device.free(block)
        elif block:
            raise LauncherError(f"{self._name} frees memory that it did not allocate, or frees it twice")

    def memset(self, to: int, byte: int, nbytes: int) -> None:
        self._device.memset(to, byte, nbytes)

    def copy(self, to: int, source: int, nbytes: int) -> None:
        self._device.copy(to, source, nbytes)

    def tensor_map(self, to: int, kind: int, rank: int, pointer: int, *rest: int) -> None:
        extent, strides, box, steps, interleave, swizzle, nan_fill, lower, upper = rest
        if interleave or kind >= len(_MAP_TYPES) or swizzle >= len(_SWIZZLES):
            raise NotSupported(f"{self._name}: the host device has no tensor map of this interleave, type or swizzle")
        corners = (_array(lower, ctypes.c_int, rank - 2), _array(upper, ctypes.c_int, rank - 2)) if lower else None
        spec = TensorMapSpec(
            pointer=pointer,
            dtype=_MAP_TYPES[kind],
            extent=_array(extent, ctypes.c_uint64, rank),
            stride_bytes=_array(strides, ctypes.c_uint64, rank - 1),
            box=_array(box, ctypes.c_uint32, 2 if corners else rank),
            swizzle=_SWIZZLES[swizzle],
            l2_promotion=0,
            steps=_array(steps, ctypes.c_uint32, rank),
            nan_fill=bool(nan_fill),
            corners=corners,
        )
        encoded = self._device.tensor_map(spec)
        ctypes.memmove(to, encoded, len(encoded))

    def fact(self, name: int) -> int:
        return getattr(self._device.facts, text_at(name))

    def capability(self) -> int:
        major, minor = self._device.facts.capability
        return 10 * major + minor

    def lacks(self, function: int) -> None:
        name = text_at(function).removesuffix("_ptsz").removesuffix("_ptds")
        raise NotSupported(f"{self._name} calls {name}, which the host device does not have. Run it on a GPU.")

    def misused(self, what: int) -> None:
        raise LauncherError(f"{self._name} uses {text_at(what)}")

    def _binary(self, name: int) -> Binary:
        return self._kernels[text_at(name)]

    def _kernel(self, name: int) -> Kernel:
        return self._device.load(self._binary(name))

    def _move_variables(self, source: Kernel, to: Kernel) -> None:
        for variable in self._variables:
            self._device.copy(to.symbol(variable)[0], *source.symbol(variable))


def _array(address: int, element: Any, length: int) -> tuple[int, ...]:
    return tuple((element * length).from_address(address)) if length > 0 else ()


def _free_all(device: Device, blocks: set[int]) -> None:
    for block in blocks:
        device.free(block)
