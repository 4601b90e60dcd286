"""A reference read from a file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.tensor.files import read_array
from pipeline.verify.allowance import Allowance, Arithmetic, sample
from pipeline.verify.output import CheckedOutput
from pipeline.verify.reference import Expectation, Inputs


@dataclass(frozen=True)
class StoredReference:
    check: CheckedOutput
    path: Path
    dataset: str | None
    digest: str  # of the file, so that an edit makes a different reference
    arithmetic: Arithmetic
    depth: float
    name: str = "stored"

    @property
    def data_files(self) -> tuple[Path, ...]:
        return (self.path,)

    def expect(self, inputs: Inputs) -> list[Expectation]:
        if inputs.is_exact_pass:
            return []
        key = f"verify.stored.{self.check.spec.name}"
        values = self.check.fit(read_array(self.path, self.dataset, self.check.spec.shape, key), key)
        allowance = Allowance.given(self.check.tolerance)
        if self.check.needs_default:
            allowance = self.arithmetic.allowance_of_rounded(self.check.spec.dtype, np.abs(sample(values)), self.depth)
        with np.errstate(all="ignore"):
            return [self.check.expectation(inputs, values, allowance, key)]
