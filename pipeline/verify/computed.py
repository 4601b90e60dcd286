"""References that an expression or a function computes, from inputs widened to float64 or int64."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from pipeline.errors import ConfigError
from pipeline.subjects.python.arrays import arrays_of
from pipeline.tensor.ref import TensorRef
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.verify.allowance import Allowance, Arithmetic, least_depth
from pipeline.verify.evaluation import Formula, InPieces, OnDevice, OnHost, Results
from pipeline.verify.memory import refusing_for_memory, require_host_bytes
from pipeline.verify.output import Census, CheckedOutput
from pipeline.verify.pieces import LARGE, Box, CannotSplit
from pipeline.verify.probes import Probes
from pipeline.verify.reference import Expectation, Inputs
from pipeline.verify.rounding import Stored
from pipeline.verify.windows import CloserLook, Cuts

_LARGEST_SECOND_LOOK = 2**25  # elements of a whole result on the host; it takes about a microsecond for each
# Bytes of the host for each element, when all is computed whole and probed.
_INPUT_BYTES, _OUTPUT_BYTES = 16, 56
_PROBES = 3  # evaluations of a sample

Depths = dict[CheckedOutput, float]


@dataclass(frozen=True)
class ComputedReference:
    name: str
    formula: Formula
    outputs: tuple[CheckedOutput, ...]  # every one that the formula may give
    arithmetic: Arithmetic
    exact_range: tuple[int, int] | None = None  # of the data for an exact pass, where one is worth running
    python_files: tuple[Path, ...] = ()
    thins_extra_data: bool = True  # on extra data, only the last rows of a very large output are checked
    siblings: tuple["ComputedReference", ...] = ()  # the expressions of other outputs
    is_second_look: bool = False
    takes_any_data: ClassVar[bool] = True

    def expect(self, inputs: Inputs) -> list[Expectation]:
        if self.formula.arrays == "numpy":
            sizes, cause = [inputs.tensors[name].spec.size for name in self.formula.reads()], "it is computed whole"
            if max(sizes, default=0) > LARGE:
                try:
                    with self._evaluation(inputs) as evaluation:
                        return self._expect(evaluation)
                except (CannotSplit, ConfigError) as obstacle:  # whole, it raises a real fault in NumPy's own words
                    cause = f"it cannot be computed in pieces ({str(obstacle).removeprefix(f'{self.formula.key}: ')})"
            needed = _INPUT_BYTES * sum(sizes) + _OUTPUT_BYTES * sum(output.size for output in self.outputs)
            remedy = "a function with verify.arrays=torch or cupy"
            require_host_bytes(needed, self.formula.key, f"{cause}, so all is held at once", remedy)
        with self._evaluation(inputs, is_whole=True) as evaluation:
            return self._expect(evaluation)

    @contextmanager
    def _evaluation(self, inputs: Inputs, is_whole: bool = False) -> Iterator[OnHost]:
        formula = self.formula
        with np.errstate(all="ignore"), refusing_for_memory(formula.key):
            if formula.arrays == "numpy":
                yield (OnHost if is_whole else InPieces)(formula, self.outputs, inputs)
            else:
                with arrays_of(formula.arrays, inputs.device.facts, "verify.arrays").borrowing() as arrays:
                    yield OnDevice(formula, self.outputs, inputs, arrays)

    def _expect(self, evaluation: OnHost) -> list[Expectation]:
        inputs, results, probes = evaluation.inputs, evaluation.results(), Probes(evaluation, self.arithmetic)
        if evaluation.has_cheap_rows and any(output.size > LARGE for output in results):
            return self._expect_large(evaluation, results)
        results = evaluation.on_host(results)
        allowances, depths = self._judge(probes, results)
        is_last = self.is_second_look or sum(map(np.size, results.values())) > _LARGEST_SECOND_LOOK
        expectations = []
        for output, allowance in allowances.items():
            again = self._look_again if self._is_ours(output, inputs) and not is_last else None
            expectation = output.expectation(inputs, results[output], allowance, self.formula.key)
            expectations.append(replace(expectation, depth=depths.get(output, 0), second_look=again))
        return expectations

    def _expect_large(self, evaluation: OnHost, results: Results) -> list[Expectation]:
        """The allowance is that of a sample, less its slack: no more than a small output gets."""
        inputs, cuts = evaluation.inputs, {each: Cuts(each, evaluation.axes(results[each])) for each in results}
        samples = {output: cut.sample(inputs.depths is not None) for output, cut in cuts.items()}
        rows = {output: boxes for output, (boxes, _) in samples.items()}
        shares = {output: share for output, (_, share) in samples.items()}
        values = evaluation.on_host(results, rows)
        on_extra = {output: cut.last if self.thins_extra_data else cut.whole for output, cut in cuts.items()}
        boxes = on_extra if inputs.depths is not None else {output: cut.whole for output, cut in cuts.items()}
        costs = {each: evaluation.cost(results[each], [*_PROBES * rows[each], on_extra[each]]) for each in results}
        # On a device the results are whole, so they make way for the probes'. An exact pass may have no use for them.
        placed = {} if inputs.is_exact_pass else _placed(evaluation, results, boxes)
        results.clear()
        allowances, depths = self._judge(Probes(evaluation, self.arithmetic, rows, shares), values)
        if inputs.is_exact_pass and allowances:
            placed = _placed(evaluation, evaluation.results(), {each: boxes[each] for each in allowances})

        def expectation(output: CheckedOutput, allowance: Allowance) -> Expectation:
            (expected, census), box, depth = placed[output], boxes[output], depths.get(output, 0)
            if inputs.depths is not None:
                output.require_finite(census)
            is_final = not self._is_ours(output, inputs) or (allowance.slack is None and allowance == Allowance.exact())
            return Expectation(
                output.spec.name,
                expected,
                Tolerance(allowance.atol, allowance.rtol),
                output.region if box == cuts[output].whole else output.region_of(box),
                output.warnings(inputs, census, allowance, self.formula.key),
                depth,
                None if is_final else CloserLook(output, list(cuts[output].windows(box)), partial(self._slack, depth)),
                extra_cost=costs[output],
            )

        return [expectation(output, allowance) for output, allowance in allowances.items()]

    def _judge(self, probes: Probes, results: Results) -> tuple[dict[CheckedOutput, Allowance], Depths]:
        """The allowance of each output that this pass checks."""
        inputs = probes.evaluation.inputs
        if inputs.is_exact_pass:
            return dict.fromkeys(probes.exact_outputs(results), Allowance.exact()), {}
        is_extra_data = inputs.depths is not None
        for output, values in results.items() if is_extra_data else ():
            output.require_finite(values)
        ours = {output: values for output, values in results.items() if self._is_ours(output, inputs)}
        depths = self._depths(probes, ours, inputs)
        found = self._allowances(probes, ours, depths, is_extra_data)
        given = {output: Allowance.given(output.tolerance, is_extra_data) for output in results}
        return {output: allowance + found.get(output, Allowance()) for output, allowance in given.items()}, depths

    @staticmethod
    def _is_ours(output: CheckedOutput, inputs: Inputs) -> bool:
        """The user's tolerance was chosen for the usual data. On other data, ours is added to it."""
        return output.size > 0 and not inputs.is_exact_pass and (inputs.depths is not None or not output.tolerance)

    def _look_again(self, inputs: Inputs, first: Expectation, _: Callable[[Expectation], bool]) -> Expectation:
        again = inputs.expectations_of(replace(self, is_second_look=True))
        return next((each for each in again if each.tensor == first.tensor), first)

    def _slack(self, depth: float, inputs: Inputs, output: CheckedOutput, box: Box, rounds: bool) -> np.ndarray | None:
        dtype, allowance = output.spec.dtype, Allowance()
        with self._evaluation(inputs) as evaluation, suppress(CannotSplit):
            probes = Probes(evaluation, self.arithmetic, {output: [box]})
            values = evaluation.on_host({output: evaluation.results()[output]}, probes.rows)
            if not dtype.is_integer:
                allowance += self.arithmetic.allowance(dtype, values[output], probes.sensitivity(values)[output], depth)
            if rounds:
                allowance += probes.rounding(values, inputs.depths is not None, self._stored(probes))[output]
        return allowance.slack

    def _stored(self, probes: Probes) -> Stored:
        """The 16-bit outputs from which a kernel may compute another, as a norm does from the sum that it stored."""
        evaluation, rows = probes.evaluation, probes.rows or {}
        others = (type(evaluation)(each.formula, each.outputs, evaluation.inputs) for each in self.siblings)
        stored = []
        for source in (evaluation,) if len(self.outputs) > 1 else others:
            narrow = [output for output in source.outputs if output.spec.dtype.name in ("f16", "bf16") and output.size]
            with suppress(CannotSplit, ConfigError):
                for output, values in source.results().items() if narrow else ():
                    alike = (at for each, at in rows.items() if output.shape[: len(at[0])] == each.shape[: len(at[0])])
                    if output in narrow and ((boxes := next(alike, None)) or not rows):
                        stored.append((source.recognisable(output, values, boxes), output.spec.dtype))
        return tuple(stored)

    def _depths(self, probes: Probes, results: Results, inputs: Inputs) -> Depths:
        """Of the outputs that are floats."""
        floats = {output: values for output, values in results.items() if not output.spec.dtype.is_integer}
        if inputs.depths is None:
            reach = probes.depth(floats)
        else:
            reach = {output: inputs.depths.get(output.spec.name, 0) for output in floats}
        specs = [ref.spec for ref in probes.evaluation.refs.values()]
        return {output: max(depth, least_depth(specs, output.spec.size)) for output, depth in reach.items()}

    def _allowances(
        self, probes: Probes, results: Results, depths: Depths, is_extra_data: bool
    ) -> dict[CheckedOutput, Allowance]:
        # Most right kernels are within this, which costs nothing.
        if is_extra_data and not self.is_second_look and not probes.rows:
            least = self.arithmetic.least_allowance
            return {output: least(output.spec.dtype, results[output], depth) for output, depth in depths.items()}
        allowances = probes.rounding(results, is_extra_data, self._stored(probes)) if self.is_second_look else {}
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


def _placed(
    evaluation: OnHost, results: Results, boxes: dict[CheckedOutput, Box]
) -> dict[CheckedOutput, tuple[TensorRef, Census]]:
    return {output: evaluation.place(output, results.pop(output), box) for output, box in boxes.items()}
