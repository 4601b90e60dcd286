"""Giving a case's outcome the code that it ran. The parent does it, so a kernel that hung or crashed has its too."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from pipeline.measure.machine_code import machine_code
from pipeline.results.blobs import put_tensor
from pipeline.results.record import Outcome, StoredTensor, Value
from pipeline.sweep.worker import Order


class CodeStore:
    """For one run. Neighbouring cases often share their kernels."""

    def __init__(self) -> None:
        self._latest: tuple[object, dict[str, dict[str, StoredTensor]], dict[str, Value]] = (None, {}, {})

    def attach(self, outcome: Outcome, order: Order) -> None:
        builds = dict.fromkeys(each.build for each in order.plan.subject.launches)
        binaries = [order.binaries[build] for build in builds]
        if (key := (order.blob_folder, *(each.key for each in binaries))) != self._latest[0]:
            code = {
                f"{index}:{each.lowered_name}": {
                    kind: _stored(path, kind, order.blob_folder) for kind, path in each.code.items()
                }
                for index, each in enumerate(binaries)
            }
            self._latest = key, code, machine_code(binaries, order.plan.operation.facts.capability) if binaries else {}
        outcome.code |= self._latest[1]
        outcome.metrics |= self._latest[2]


def _stored(path: Path, kind: str, blob_folder: Path) -> StoredTensor:
    tensor = _described(path, kind)
    # Each variant has code of its own, and the wait would outlast its run. If a power cut truncates it, it runs again.
    put_tensor(blob_folder, tensor, lambda: [np.fromfile(path, np.uint8)], waits_for_disk=False)
    return tensor


@lru_cache(4096)
def _described(path: Path, kind: str) -> StoredTensor:
    return StoredTensor(path.stem, kind, "uint8", (path.stat().st_size,))  # the cache names a file by its content
