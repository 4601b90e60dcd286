"""An instrument learns something from running a subject. docs/extending.md shows how to add one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from pipeline.config.schema import Config
from pipeline.device.protocol import Device
from pipeline.measure.peaks import Workload
from pipeline.measure.timing import Contender, Timer
from pipeline.results.columns import Column
from pipeline.results.record import Outcome, Value
from pipeline.tensor.ref import TensorRef


@dataclass(frozen=True)
class Trial:
    """A subject that was not found wrong, ready to run again."""

    config: Config
    device: Device
    timer: Timer
    tensors: Mapping[str, TensorRef]
    workload: Workload
    subject: Contender
    baselines: Mapping[str, Contender]
    outcome: Outcome  # for samples and warnings


class Instrument(Protocol):
    @property
    def columns(self) -> Iterable[Column]:
        """Describes what `measure` may return."""

    def measure(self, trial: Trial) -> Mapping[str, Value]: ...
