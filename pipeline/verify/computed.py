"""References that NumPy computes on the host, from inputs widened to float64 or int64."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Protocol

import numpy as np

from pipeline.tensor.convert import widen
from pipeline.tensor_ops.transfer import download
from pipeline.verify.allowance import Allowance, Arithmetic, least_depth
from pipeline.verify.output import CheckedOutput
from pipeline.verify.probes import Arrays, Probes, Results
from pipeline.verify.reference import Expectation, Inputs
from pipeline.verify.rounding import Rounding

_LARGEST_SECOND_LOOK = 2**25  # elements; it takes about a microsecond for each

Depths = dict[CheckedOutput, float]


class Formula(Protocol):
    """Frozen, hashable and picklable."""

    @property
    def key(self) -> str: ...

    def reads(self) -> tuple[str, ...]:
        """The tensors that it needs."""

    def __call__(self, tensors: Arrays, rounding: Rounding | None = None) -> Mapping[str, object]:
        """The outputs by name. It leaves the arrays as they are."""


@dataclass(frozen=True)
class ComputedReference:
    name: str
    formula: Formula
    outputs: tuple[CheckedOutput, ...]  # every one that the formula may give
    arithmetic: Arithmetic
    exact_range: tuple[int, int] | None = None  # of the data for an exact pass, where one is worth running
    python_files: tuple[Path, ...] = ()
    is_second_look: bool = False
    takes_any_data: ClassVar[bool] = True

    def expect(self, inputs: Inputs) -> list[Expectation]:
        refs = {name: inputs.tensors[name] for name in self.formula.reads()}
        tensors = {name: widen(download(inputs.device, ref), ref.spec.dtype) for name, ref in refs.items()}
        results, probes, key = self._compute(tensors), Probes(self._compute, self.arithmetic, tensors), self.formula.key
        with np.errstate(all="ignore"):
            if inputs.is_exact_pass:
                exact = probes.exact_outputs(results)
                return [output.expectation(inputs, results[output], Allowance.exact(), key) for output in exact]
            is_extra_data = inputs.depths is not None
            for output, values in results.items() if is_extra_data else ():
                output.require_finite(values)
            # The user's tolerance was chosen for the usual data. On other data, ours is added to it.
            ours = {each: results[each] for each in results if each.size and (is_extra_data or not each.tolerance)}
            depths = self._depths(probes, ours, inputs)
            allowances = self._allowances(probes, ours, depths, is_extra_data)
            is_last = self.is_second_look or sum(map(np.size, results.values())) > _LARGEST_SECOND_LOOK
            expectations = []
            for output, values in results.items():
                allowance = Allowance.given(output.tolerance, is_extra_data) + allowances.get(output, Allowance())
                again = None if is_last or output not in ours else replace(self, is_second_look=True)
                expectation = output.expectation(inputs, values, allowance, key)
                expectations.append(replace(expectation, depth=depths.get(output, 0), second_look=again))
            return expectations

    def _depths(self, probes: Probes, results: Results, inputs: Inputs) -> Depths:
        """Of the outputs that are floats."""
        floats = {output: values for output, values in results.items() if not output.spec.dtype.is_integer}
        if inputs.depths is None:
            reach = probes.depth(floats)
        else:
            reach = {output: inputs.depths.get(output.spec.name, 0) for output in floats}
        specs = [inputs.tensors[name].spec for name in probes.tensors]
        return {output: max(depth, least_depth(specs, output.spec.size)) for output, depth in reach.items()}

    def _allowances(
        self, probes: Probes, results: Results, depths: Depths, is_extra_data: bool
    ) -> dict[CheckedOutput, Allowance]:
        if is_extra_data and not self.is_second_look:  # most right kernels are within this, which costs nothing
            least = self.arithmetic.least_allowance
            return {output: least(output.spec.dtype, results[output], depth) for output, depth in depths.items()}
        allowances = probes.rounding(results, is_extra_data) if self.is_second_look else {}
        for output, sensitivity in probes.sensitivity({output: results[output] for output in depths}).items():
            dtype, depth, values = output.spec.dtype, depths[output], results[output]
            allowance = self.arithmetic.allowance(dtype, values, sensitivity, depth)
            # The user's own whole numbers, such as all ones, sum exactly too, while no partial sum outgrows the type.
            could_be_exact = allowance.hides_a_unit and sensitivity.max() * depth**0.5 < 2**dtype.precision
            if could_be_exact and not is_extra_data and probes.exact_outputs({output: values}):
                allowances[output] = Allowance.exact()
            else:
                allowances[output] = allowance + allowances.get(output, Allowance())
        return allowances

    def _compute(self, tensors: Arrays, rounding: Rounding | None = None) -> Results:
        results = self.formula(tensors, rounding)
        given = (output for output in self.outputs if output.spec.name in results)
        return {output: output.fit(results[output.spec.name], self.formula.key) for output in given}
