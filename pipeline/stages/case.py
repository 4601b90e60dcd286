"""One case on its way through a worker's stages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pipeline.compiler.program import Binary, Build
from pipeline.config.schema import Config
from pipeline.device.allocations import Allocations
from pipeline.device.protocol import Device, Work
from pipeline.errors import Status
from pipeline.measure.timing import nothing
from pipeline.operations.plan import Plan
from pipeline.results.record import Outcome, Value
from pipeline.stages.cache import PassData, WorkerCache
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.transfer import download
from pipeline.verify.passes import Check, Pass
from pipeline.verify.reference import Expectation


@dataclass
class Case:
    """A stage of your own may use `config`, `tensors`, `read`, `report`, `warn` and `fail`. The rest may change."""

    plan: Plan
    binaries: Mapping[Build, Binary]
    cache: WorkerCache
    blob_folder: Path | None  # None: no tensor is stored
    outcome: Outcome = field(default_factory=lambda: Outcome(Status.NOT_VERIFIED))
    tensors: dict[str, TensorRef] = field(default_factory=dict)
    launch: Work = nothing
    current: Pass = field(default_factory=lambda: Pass("given", {}))
    data: PassData = field(init=False)  # of the current pass
    expectations: list[tuple[Check, Expectation]] = field(default_factory=list)
    judged: list[str] = field(default_factory=list)  # the outputs that verify.check takes
    unsupported: dict[str, str] = field(default_factory=dict)  # references that were left out, and why
    variants: dict[str, int] = field(default_factory=dict)  # of the poison, by tensor; 0 if absent
    launches: int = 0  # of the kernel under test, so far
    checked_launches: int = 0  # as of the last check
    seen: dict[tuple[str, int], str] = field(default_factory=dict)  # outputs' checksums that passed, by poison variant
    checksums: dict[str, str] = field(default_factory=dict)  # as of the last check
    measured: set[str] = field(default_factory=set)  # by the instruments

    @property
    def config(self) -> Config:
        return self.plan.config

    @property
    def device(self) -> Device:
        return self.cache.device

    @property
    def allocations(self) -> Allocations:
        return self.cache.allocations

    @property
    def has_failed(self) -> bool:
        return self.outcome.status.failed

    def allocate(self, spec: TensorSpec) -> TensorRef:
        """Memory that lives as long as the case."""
        return self.allocations.add_unnamed(spec)

    def read(self, name: str) -> np.ndarray:
        """A tensor's logical values."""
        return download(self.device, self.tensors[name])

    def report(self, column: str, value: Value) -> None:
        """Adds a column to the summary."""
        self.outcome.metrics[column] = value

    def warn(self, warning: str) -> None:
        if warning not in self.outcome.warnings:
            self.outcome.warnings.append(warning)

    def note(self, remark: str) -> None:
        """Adds to the message of a case that has not failed."""
        self.outcome.message = "; ".join(filter(None, [self.outcome.message, remark]))

    def fail(self, message: str) -> None:
        """Makes the case `incorrect`. The first cause stands."""
        if not self.has_failed:
            self.outcome.status, self.outcome.message = Status.INCORRECT, message
