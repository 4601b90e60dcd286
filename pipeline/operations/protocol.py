"""An operation is what is computed. docs/extending.md shows how to add one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pipeline.config.names import Names
from pipeline.config.schema import Config
from pipeline.device.protocol import DeviceFacts
from pipeline.measure.peaks import Workload
from pipeline.results.record import Value
from pipeline.subjects.protocol import Subject, TensorPlan
from pipeline.tensor.fill import Fill
from pipeline.verify.passes import Check, Fills, Pass


@dataclass(frozen=True)
class Baseline:
    """Another subject for the same tensors, verified and then timed in turn with the kernel."""

    subject: Subject
    title: str
    checks: tuple[Check, ...]  # on the data that is timed
    earlier_passes: tuple[Pass, ...] = field(default=(), hash=False)
    # In words, what it computes in its workspace where it cannot do the whole operation. It then writes no output.
    computes: str = ""


class Operation:
    """One problem. A subclass sets `tensors`, and overrides what it knows more about than the config says."""

    tensors: Mapping[str, TensorPlan]

    def __init__(self, config: Config, names: Names, facts: DeviceFacts) -> None:
        self.config, self.names, self.facts = config, names, facts

    def builtin(self, name: str) -> Subject:
        """The subject that `kernel.builtin` names, with the config's `kernel.params`."""
        raise NotImplementedError

    def checks(self, subject: Subject) -> tuple[Check, ...]:
        """Its own references. Those under `verify` are added to them."""
        return ()

    def realistic_fills(self, automatic: Mapping[str, Fill]) -> Fills:
        """Better data for any of these inputs, which the user left to us."""
        return {}

    def exact_fills(self, subject: Subject, automatic: Mapping[str, Fill]) -> Fills:
        """Data on which its own references allow no error at all; none if there is no such data."""
        return {}

    def baselines(self, subject: Subject) -> tuple[Baseline, ...]:
        return ()

    def workload(self) -> Workload:
        return Workload()

    def defaults(self) -> dict[str, Value]:
        """Summary columns for the parts of `problem` that the config left to the operation."""
        return {}

    def unread(self) -> Mapping[str, str]:
        """Inputs that a right kernel never reads, each with how a message names it."""
        return {}
