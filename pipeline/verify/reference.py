"""What a reference is: something that says, before the launch, what the outputs must be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from pipeline.device.protocol import Device
from pipeline.tensor.fill import Fill
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.tolerance import Tolerance


@dataclass(frozen=True)
class Inputs:
    """The case's tensors as they are before the launch. A reference must leave them so."""

    device: Device
    tensors: Mapping[str, TensorRef]
    fills: Mapping[str, Fill | None]
    allocate: Callable[[TensorSpec], TensorRef]  # memory that lives as long as the expectations are kept
    is_exact_pass: bool = False
    known: dict["Reference", list["Expectation"]] = field(default_factory=dict)
    # On extra data: the terms in each output. A reference raises NotSupported where its results are not finite there.
    depths: Mapping[str, float] | None = None

    def expectations_of(self, reference: "Reference") -> list["Expectation"]:
        """Asks each reference once."""
        if reference not in self.known:
            self.known[reference] = reference.expect(self)
        return self.known[reference]


@dataclass(frozen=True)
class Expectation:
    tensor: str
    expected: TensorRef  # of the tensor's shape, in any layout
    tolerance: Tolerance
    region: tuple[tuple[int, int], ...] | None = None  # start and stop on each axis of the shape
    warnings: tuple[str, ...] = ()
    depth: float = 0  # the terms in one element, where the reference found them
    second_look: "SecondLook | None" = None  # knows more of a right kernel's errors, at a price; asked before failing
    caveat: str = ""  # for the message of a failure
    extra_cost: float | None = None  # the elements that a pass on extra data would compute, where that is known


# From the inputs, an expectation that was not met, and a way to tell whether another one fails too.
SecondLook = Callable[[Inputs, Expectation, Callable[[Expectation], bool]], Expectation]


class Reference(Protocol):
    """Frozen, hashable and picklable: equal references on equal inputs share their expectations between cases."""

    @property
    def name(self) -> str: ...

    def expect(self, inputs: Inputs) -> list[Expectation]:
        """Raises NotSupported, with the reason, for what it cannot compute."""
