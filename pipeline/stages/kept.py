"""What a worker keeps from case to case: memory, inputs, references and cuBLAS's choices."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from pipeline.config.schema import TimingConfig
from pipeline.device.allocations import Allocations
from pipeline.device.protocol import Device, Work
from pipeline.measure.timing import Timer, Watch
from pipeline.operations.gemm.cublas import Matmul
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.verify.reference import Expectation, Reference

if TYPE_CHECKING:
    from pipeline.device.cuda.telemetry import Telemetry

_MOST_TENSORS = 256
_SHARE_OF_MEMORY = 0.25
_MOST_MATMULS = 64


@dataclass
class PassData:
    """All that follows from one pass's tensors and their initial values."""

    memory: Allocations
    owned: list[TensorRef] = field(default_factory=list)
    copies: dict[str, TensorRef] = field(default_factory=dict)  # initial values that are lost or slow to make again
    checksums: dict[str, str] = field(default_factory=dict)  # of the initial values
    expectations: dict[Reference, list[Expectation]] = field(default_factory=dict)
    zeros_pass: dict[Hashable, bool] = field(default_factory=dict)  # by check

    def allocate(self, spec: TensorSpec) -> TensorRef:
        self.memory.add_tensor(spec)
        self.owned.append(self.memory.forget(spec.name))
        return self.owned[-1]


class Kept:
    def __init__(self, device: Device, watch: Watch) -> None:
        self.device, self.watch = device, watch
        self.allocations = Allocations(device)  # the current case's tensors
        self.timer = Timer(device, watch)
        self.is_suspect = False  # a stray write may have reached what is kept
        self._memory = Allocations(device)
        self._passes: dict[Hashable, PassData] = {}  # least recently used first
        self._matmuls: dict[Hashable, Matmul] = {}

    def pass_data(self, key: Hashable) -> PassData:
        self._passes[key] = self._passes.pop(key) if key in self._passes else PassData(self._memory)
        return self._passes[key]

    def make_room(self, specs: list[TensorSpec]) -> None:
        """Raises NotSupported if these tensors cannot fit at once."""
        if Allocations.footprint(specs) > self.allocations.available_bytes():
            self._drop_passes(keeping=0)
            self._memory.trim()
        self.allocations.require(specs)

    def end_case(self) -> None:
        self.allocations.release_all()
        self._drop_passes(keeping=0 if self.is_suspect else _MOST_TENSORS)
        self.is_suspect = False

    def fastest_cublas(self, problem: GemmProblem, tensors: Mapping[str, TensorRef], timing: TimingConfig) -> Work:
        is_timed = timing.enabled and timing.mode != "once"
        key = (problem, is_timed and timing.mode)
        if key not in self._matmuls:
            if len(self._matmuls) == _MOST_MATMULS:
                del self._matmuls[next(iter(self._matmuls))]
            matmul = Matmul(self.device, problem)
            if is_timed:
                matmul.choose_fastest(tensors, self.timer, timing.mode)
            self._matmuls[key] = matmul
        return self._matmuls[key].bind(tensors)

    @cached_property
    def telemetry(self) -> "Telemetry":
        from pipeline.device.cuda.telemetry import Telemetry

        return Telemetry(self.device.facts)

    def _drop_passes(self, keeping: int) -> None:
        most_bytes = _SHARE_OF_MEMORY * self.device.facts.memory_bytes
        while self._passes:
            owned = [ref for data in self._passes.values() for ref in data.owned]
            if len(owned) + len(self._passes) <= keeping and sum(ref.spec.nbytes for ref in owned) <= most_bytes:
                return
            for ref in self._passes.pop(next(iter(self._passes))).owned:
                self._memory.free(ref)
