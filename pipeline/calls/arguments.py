"""Kernel arguments that are packed once, and pointed at new memory for each call."""

import ctypes
from collections.abc import Callable, Mapping

from pipeline.compiler.program import Binary
from pipeline.device.arguments import Packer
from pipeline.device.launch import Argument, Launch, Pointer, Ref, Stream, Struct, TensorMap
from pipeline.device.parameters import POINTER_BYTES, TENSOR_MAP_BYTES, struct_layout
from pipeline.device.protocol import Queue
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec

_ALIGNMENT = 128  # suits a tensor map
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
        self._bytes = memoryview(buffer).cast("B")[-ctypes.addressof(buffer) % _ALIGNMENT :][: sum(sizes)]
        self._words = self._bytes.cast("Q") if packed else self._bytes
        self._pointers: list[tuple[int, int, int]] = []  # a word, and its place
        self._maps: list[tuple[Callable[[int], None], int, int]] = []
        self._latest: list[int] = []
        self.values: list[memoryview] = []
        start = 0
        for argument, data, size in zip(launch.args, packed, sizes, strict=True):
            self.values.append(self._bytes[start : start + len(data)])
            self.values[-1][:] = data
            self._note(argument, start)
            start += size

    def point_at(self, pointers: list[int]) -> None:
        if pointers != (latest := self._latest):
            self._latest, words = [], self._words  # until all are moved
            for word, index, offset in self._pointers:
                words[word] = pointers[index] + offset
            for move, index, offset in self._maps:
                if not latest or pointers[index] != latest[index]:
                    move(pointers[index] + offset)
            self._latest = pointers

    def _note(self, argument: Argument, start: int) -> None:
        word = start // POINTER_BYTES
        match argument:
            case Pointer(str(tensor)) | Ref(tensor):
                index, offset = self._places[tensor]
                self._pointers.append((word, index, offset + self._words[word] - _NOWHERE))
            case Stream():
                self._pointers.append((word, -1, 0))
            case TensorMap(tensor):
                index, offset = self._places[tensor]
                move = self._queue.map_mover(self._bytes[start : start + TENSOR_MAP_BYTES])
                self._maps.append((move, index, offset + argument.offset_bytes))
            case Struct(fields):
                for field, offset in zip(fields, struct_layout(argument, self._specs)[0], strict=True):
                    self._note(field, start + offset)
