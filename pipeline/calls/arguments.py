"""Kernel arguments that are packed once, and pointed at new memory for each call."""

import ctypes
from collections.abc import Callable, Mapping
from functools import lru_cache

from pipeline.compiler.program import Binary
from pipeline.device.arguments import Packer
from pipeline.device.launch import Argument, Launch, Pointer, Ref, Stream, Struct, TensorMap
from pipeline.device.parameters import POINTER_BYTES, TENSOR_MAP_BYTES, struct_layout
from pipeline.device.protocol import Addresses, Queue
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec

_ALIGNMENT = 128  # suits a tensor map
ADDRESSES_KEPT = 512  # they recur: there is a set for each layer of a model
_NOWHERE = 1 << 32  # where every tensor is, as they are packed

Place = tuple[int, int]  # which of a call's pointers a tensor is at, and how many bytes after it


class Arguments:
    """Of one launch. After the tensors' pointers, a call gives its stream."""

    def __init__(
        self, queue: Queue, launch: Launch, binary: Binary, specs: Mapping[str, TensorSpec], places: Mapping[str, Place]
    ) -> None:
        self._queue, self._specs, self._places = queue, specs, places
        packer = Packer(queue.device, {name: TensorRef(_NOWHERE, spec) for name, spec in specs.items()})
        packed = [packer.pack(*pair) for pair in zip(launch.args, binary.parameters, strict=True)]
        sizes = [len(data) + -len(data) % _ALIGNMENT for data in packed]
        buffer = ctypes.create_string_buffer(sum(sizes) + _ALIGNMENT)
        self.memory = memoryview(buffer).cast("B")[-ctypes.addressof(buffer) % _ALIGNMENT :][: sum(sizes)]
        self._words = self.memory.cast("Q") if packed else self.memory
        self._places_of_words: list[tuple[int, int, int]] = []  # a word, and its place
        self._maps: list[tuple[memoryview, Callable[[int], bytes], int, int]] = []
        self.values: list[memoryview] = []  # in `memory`
        self.packed_for = lru_cache(ADDRESSES_KEPT)(self._packed_for)
        start = 0
        for argument, data, size in zip(launch.args, packed, sizes, strict=True):
            self.values.append(self.memory[start : start + len(data)])
            self.values[-1][:] = data
            self._note(argument, start)
            start += size

    def _packed_for(self, pointers: Addresses) -> bytes:
        """What `memory` must hold."""
        words = self._words
        for word, index, offset in self._places_of_words:
            words[word] = pointers[index] + offset
        for tensor_map, moved, index, offset in self._maps:
            tensor_map[:] = moved(pointers[index] + offset)
        return bytes(self.memory)

    def _note(self, argument: Argument, start: int) -> None:
        word = start // POINTER_BYTES
        match argument:
            case Pointer(str(tensor)) | Ref(tensor):
                index, offset = self._places[tensor]
                self._places_of_words.append((word, index, offset + self._words[word] - _NOWHERE))
            case Stream():
                self._places_of_words.append((word, -1, 0))
            case TensorMap(tensor):
                index, offset = self._places[tensor]
                tensor_map = self.memory[start : start + TENSOR_MAP_BYTES]
                self._maps.append((tensor_map, self._moved(tensor_map), index, offset + argument.offset_bytes))
            case Struct(fields):
                for field, offset in zip(fields, struct_layout(argument, self._specs)[0], strict=True):
                    self._note(field, start + offset)

    def _moved(self, tensor_map: memoryview) -> Callable[[int], bytes]:
        """The map at an address. Addresses recur, and asking the driver is slow."""
        move = self._queue.map_mover(tensor_map)

        @lru_cache(ADDRESSES_KEPT)
        def moved(pointer: int) -> bytes:
            move(pointer)
            return bytes(tensor_map)

        return moved
