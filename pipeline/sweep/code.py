"""Giving a case's outcome the code that it ran. The parent does it, so a kernel that hung or crashed has its too."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from pipeline.measure.machine_code import machine_code
from pipeline.results.blobs import put_tensor
from pipeline.results.record import Outcome, StoredTensor
from pipeline.sweep.worker import Order


def attach_code(outcome: Outcome, order: Order) -> None:
    binaries = [order.binaries[build] for build in dict.fromkeys(each.build for each in order.plan.subject.launches)]
    for index, binary in enumerate(binaries):
        stored = {kind: _stored(path, kind, order.blob_folder) for kind, path in binary.code.items()}
        outcome.code[f"{index}:{binary.lowered_name}"] = stored
    if binaries:
        outcome.metrics |= machine_code(binaries, order.plan.operation.facts.capability)


def _stored(path: Path, kind: str, blob_folder: Path) -> StoredTensor:
    tensor = _described(path, kind)
    # Each variant has code of its own, and the wait would outlast its run. If a power cut truncates it, it runs again.
    put_tensor(blob_folder, tensor, lambda: [np.fromfile(path, np.uint8)], waits_for_disk=False)
    return tensor


@lru_cache(4096)
def _described(path: Path, kind: str) -> StoredTensor:
    return StoredTensor(path.stem, kind, "uint8", (path.stat().st_size,))  # the cache names a file by its content
