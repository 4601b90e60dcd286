"""A pass: the data that a subject runs on, and what it is checked against."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pipeline.tensor.fill import Fill
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.verify.reference import Reference
from pipeline.verify.user_check import UserCheck

Fills = Mapping[str, Fill | None]  # None: poisoned


@dataclass(frozen=True)
class Check:
    reference: Reference
    tolerance: Tolerance | None = None  # the user's, in place of the reference's own
    region: tuple[tuple[int, int], ...] | None = None
    is_optional: bool = False  # not asked for by name, so the case goes on quietly without it
    is_peer: bool = False  # its values have errors of their own, so the headline errors are against another's
    may_be_vacuous: bool = False  # its allowance is derived from the arithmetic, and a narrow one makes it very wide


@dataclass(frozen=True)
class Pass:
    name: str
    fills: Fills
    checks: tuple[Check, ...] = ()
    unverified: str = "no reference was given"  # why, for an output that no check covers
    user_check: UserCheck | None = None
    automatic: Mapping[str, Fill] = field(default_factory=dict)  # the inputs whose data the user left to us
    poison: int = 0  # the variant around the inputs
    depths: Mapping[str, float] | None = None  # on extra data: the terms in each output, as the usual data showed

    @property
    def is_exact(self) -> bool:
        return self.name == "exact"
