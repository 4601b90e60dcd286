"""A pass: the data that a subject runs on, and what it is checked against."""

from collections.abc import Mapping
from dataclasses import dataclass

from pipeline.tensor.fill import Fill
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.verify.reference import Reference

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

    @property
    def is_exact(self) -> bool:
        return self.name == "exact"
