"""What one launch finds on a device, kept in files for another process."""

import math
import uuid
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pipeline.compiler.program import Binary
from pipeline.device.arguments import geometry
from pipeline.device.launch import Dim3, Launch
from pipeline.device.protocol import Device, DeviceFacts
from pipeline.tensor.ref import TensorRef

_MOST_NEW_BYTES = 64 << 20  # saving more would hold the device up for as long as the sanitizer does
_MOST_BYTES = 1 << 30


@dataclass(frozen=True)
class Snapshot:
    """Answers for the device and for the launch's kernel, as far as the sanitizer asks."""

    facts: DeviceFacts
    files: Mapping[range, Path]  # by their addresses
    threads: int
    resident: int

    def download(self, pointer: int, nbytes: int) -> np.ndarray:
        for addresses, path in self.files.items():
            if pointer in addresses:
                return np.fromfile(path, np.uint8, nbytes, offset=pointer - addresses.start)
        return np.full(nbytes, 0xFF, np.uint8)  # it was never written

    def load(self, binary: Binary) -> Self:
        return self

    def best_block(self, shared_bytes: int) -> int:
        return self.threads

    def resident_blocks(self, threads: int, shared_bytes: int, cluster: Dim3 | None = None) -> int:
        return self.resident - self.resident % math.prod(cluster or ())


class Snapshots:
    """Saves each distinct tensor once, since a sweep's variants share their data."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._files: dict[Hashable, Path] = {}
        self._saved_bytes = 0

    def take(self, launch: Launch, binary: Binary, checksums: Mapping[TensorRef, str], folder: Path) -> Snapshot | None:
        """None if the tensors are too large."""
        keys = {ref: (folder, ref.spec, checksum) for ref, checksum in checksums.items()}
        new = [ref for ref, key in keys.items() if key not in self._files]
        nbytes = sum(ref.spec.nbytes for ref in new)
        if nbytes > min(_MOST_NEW_BYTES, _MOST_BYTES - self._saved_bytes):
            return None
        self._saved_bytes += nbytes
        for ref in new:
            path = self._files[keys[ref]] = folder / f"{uuid.uuid4().hex}.snapshot"
            path.write_bytes(self._device.download(ref.pointer, ref.spec.nbytes).data)
        files = {range(ref.pointer, ref.pointer + ref.spec.nbytes): self._files[key] for ref, key in keys.items()}
        kernel = self._device.load(binary)
        threads = math.prod(geometry(launch, kernel).block)
        resident = kernel.resident_blocks(threads, launch.shared_bytes, launch.cluster)
        return Snapshot(self._device.facts, files, threads, resident)
