"""What a worker keeps from case to case: memory, inputs, and what the references made of them."""

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from pipeline.device.allocations import Allocations
from pipeline.device.protocol import Device
from pipeline.device.snapshot import Snapshots
from pipeline.measure.timing import Timer, Watch
from pipeline.stages.reads import Reads
from pipeline.subjects.protocol import Staged
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.verify.reference import Expectation, Reference

_MOST_TENSORS = 256
_SHARE_OF_MEMORY = 0.25
_MOST_HOST_BYTES = 512 << 20  # the host device shares its memory with everything else


@dataclass
class PassData:
    """All that follows from one pass's tensors and their initial values."""

    memory: Allocations
    owned: list[TensorRef] = field(default_factory=list)
    copies: dict[str, TensorRef] = field(default_factory=dict)  # initial values that are lost or slow to make again
    checksums: dict[str, str] = field(default_factory=dict)  # of the initial values
    expectations: dict[Reference, list[Expectation]] = field(default_factory=dict)
    zeros_pass: dict[Hashable, bool] = field(default_factory=dict)  # by check
    passed_baselines: set[Hashable] = field(default_factory=set)

    def allocate(self, spec: TensorSpec) -> TensorRef:
        self.owned.append(self.memory.add_unnamed(spec))
        return self.owned[-1]


class WorkerCache:
    def __init__(self, device: Device, watch: Watch) -> None:
        self.device, self.watch = device, watch
        self.allocations = Allocations(device)  # the current case's tensors
        self.timer = Timer(device, watch)
        self.snapshots = Snapshots(device)
        self.staged: dict[Hashable, Staged] = {}  # the current case's, by subject and tensors
        self.is_suspect = False  # a stray write may have reached what is kept
        self.is_broken = False  # a fault has left the device unusable
        self._memory = Allocations(device)
        self._passes: dict[Hashable, PassData] = {}  # least recently used first

    @cached_property
    def reads(self) -> Reads:
        return Reads()

    @contextmanager
    def users_python(self, activity: str, compiles: bool = False) -> Iterator[None]:
        with self.watch(activity, compiles), self.reads.noting():
            yield

    def pass_data(self, key: Hashable) -> PassData:
        self._passes[key] = self._passes.pop(key) if key in self._passes else PassData(self._memory)
        return self._passes[key]

    def make_room(self, specs: list[TensorSpec]) -> None:
        """Raises NotSupported if these tensors cannot fit at once."""
        if not self.allocations.has_room(specs):
            self._drop_passes(keeping=0)
            self._memory.trim()
            self.allocations.require(specs)

    def trim(self) -> None:
        """Between passes, when no pass's data is needed any more."""
        if not self.is_broken:
            self._drop_passes(keeping=_MOST_TENSORS)

    def end_case(self) -> None:
        self.staged.clear()
        self.allocations.release_all()
        self._drop_passes(keeping=0 if self.is_suspect else _MOST_TENSORS)
        self.is_suspect = False

    def _drop_passes(self, keeping: int) -> None:
        facts = self.device.facts
        most_bytes = min(_SHARE_OF_MEMORY * facts.memory_bytes, math.inf if facts.is_gpu else _MOST_HOST_BYTES)
        while self._passes:
            owned = [ref for data in self._passes.values() for ref in data.owned]
            if len(owned) + len(self._passes) <= keeping and sum(ref.spec.nbytes for ref in owned) <= most_bytes:
                return
            for ref in self._passes.pop(next(iter(self._passes))).owned:
                self._memory.free(ref)
