"""References that NumPy computes on the host, from inputs widened to float64 or int64."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from pipeline.errors import ConfigError
from pipeline.tensor.convert import widen
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.transfer import download
from pipeline.verify.allowance import DEEP_SUM, FEW_OUTPUTS, Allowance, Arithmetic, least_depth
from pipeline.verify.output import CheckedOutput, is_whole
from pipeline.verify.reference import Expectation, Inputs

Arrays = Mapping[str, np.ndarray]

LEAST_NUDGE = 2.0**-12
NUDGE_PERIOD = 65537  # a prime, so that no row length lines up with it


class Formula(Protocol):
    """Frozen, hashable and picklable."""

    @property
    def key(self) -> str: ...

    def reads(self) -> tuple[str, ...]:
        """The tensors that it needs."""

    def __call__(self, tensors: Arrays) -> Mapping[str, object]:
        """The outputs by name. It leaves the arrays as they are."""


@dataclass(frozen=True)
class ComputedReference:
    name: str
    formula: Formula
    checks: tuple[CheckedOutput, ...]  # of every output that the formula may give
    arithmetic: Arithmetic
    exact_range: tuple[int, int] | None = None  # of the data for an exact pass, where one is worth running
    python_files: tuple[Path, ...] = ()

    def expect(self, inputs: Inputs) -> list[Expectation]:
        refs = {name: inputs.tensors[name] for name in self.formula.reads()}
        tensors = {name: widen(download(inputs.device, ref), ref.spec.dtype) for name, ref in refs.items()}
        results = self._compute(tensors)
        with np.errstate(all="ignore"):
            if inputs.is_exact_pass:
                allowances = dict.fromkeys(self._exact_outputs(tensors, results), Allowance.exact())
            else:
                allowances = {check: Allowance.given(check.tolerance) for check in results}
                inexact = {check: values for check, values in results.items() if check.needs_default}
                allowances |= self._defaults(tensors, inexact, [ref.spec for ref in refs.values()])
            return [
                check.expectation(inputs, results[check], allowance, self.formula.key)
                for check, allowance in allowances.items()
            ]

    def _defaults(
        self, tensors: Arrays, results: Mapping[CheckedOutput, np.ndarray], specs: list[TensorSpec]
    ) -> dict[CheckedOutput, Allowance]:
        sensitivity, reach = self._sensitivity(tensors, results), self._depth(tensors, results)
        allowances = {}
        for check, values in results.items():
            dtype, depth = check.spec.dtype, max(reach[check], least_depth(specs, check.spec.size))
            allowance = self.arithmetic.allowance(dtype, values, sensitivity[check], depth)
            # The user's own whole numbers, such as all ones, sum exactly too, while no partial sum outgrows the type.
            if allowance.hides_a_unit and sensitivity[check].max() * depth**0.5 < 2**dtype.precision:
                allowance = Allowance.exact() if self._exact_outputs(tensors, {check: values}) else allowance
            allowances[check] = allowance
        return allowances

    def _compute(self, tensors: Arrays) -> dict[CheckedOutput, np.ndarray]:
        results = self.formula(tensors)
        given = (check for check in self.checks if check.spec.name in results)
        return {check: check.fit(results[check.spec.name], self.formula.key) for check in given}

    def _moves(self, tensors: Arrays, results: Mapping[CheckedOutput, np.ndarray]) -> dict[CheckedOutput, np.ndarray]:
        """How far each result moves on other inputs. A formula that refuses them only tells us less."""
        try:
            others = self._compute(tensors)
        except ConfigError:
            return {}
        return {check: _distance(others[check], values) for check, values in results.items() if check in others}

    def _sensitivity(
        self, tensors: Arrays, results: Mapping[CheckedOutput, np.ndarray]
    ) -> dict[CheckedOutput, np.ndarray]:
        """The size of the terms behind each element, which a sum that cancels does not show."""
        largest = {check: np.zeros(values.shape) for check, values in results.items()}
        if not (floats := _floats(tensors)) or not results:
            return largest
        # Well above the rounding errors, so that a step in the function cannot excuse a wrong side of it.
        nudge = max(LEAST_NUDGE, *(8 * self.arithmetic.stored_error(check.spec.dtype) for check in results))
        random = np.random.default_rng(0)
        for _ in range(4 if min(check.size for check in results) < FEW_OUTPUTS else 3):
            nudged = {name: _nudged(values, nudge, random) for name, values in floats.items()}
            for check, move in self._moves({**tensors, **nudged}, results).items():
                np.maximum(largest[check], move, out=largest[check])
        return {check: np.divide(move, nudge, out=move) for check, move in largest.items()}

    def _depth(self, tensors: Arrays, results: Mapping[CheckedOutput, np.ndarray]) -> dict[CheckedOutput, float]:
        """Terms in an output: the share of outputs that one input element reaches, times the input's size."""
        depth = dict.fromkeys(results, 0.0)
        for name, values in _floats(tensors).items() if results else ():
            if values.size >= DEEP_SUM:
                for check, move in self._moves({**tensors, name: _poked(values, 1 / 16)}, results).items():
                    depth[check] = max(depth[check], values.size * np.count_nonzero(move) / move.size)
        return depth

    def _exact_outputs(self, tensors: Arrays, results: Mapping[CheckedOutput, np.ndarray]) -> list[CheckedOutput]:
        """Those that are whole on these whole inputs, and on others too, as a mean that is whole by luck is not."""
        whole = {
            check: values for check, values in results.items() if check.needs_default and check.holds_whole(values)
        }
        if not whole or not all(is_whole(values) for values in tensors.values()):
            return []
        doubled = {name: _poked(values, 1) for name, values in _floats(tensors).items()}
        return [check for check, move in self._moves({**tensors, **doubled}, whole).items() if is_whole(move)]


def _floats(tensors: Arrays) -> dict[str, np.ndarray]:
    return {name: values for name, values in tensors.items() if values.dtype.kind in "fc" and values.size}


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    distance = np.abs(a - b)
    distance[~np.isfinite(distance)] = 0
    return distance


def _nudged(values: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Each element moved by its own random share, from a repeating table, since drawing them all is slow."""
    factors = random.uniform(1 - share, 1 + share, min(values.size, NUDGE_PERIOD))
    flat, nudged = values.reshape(-1), np.empty(values.size, values.dtype)
    for start in range(0, flat.size, factors.size):
        part = slice(start, start + factors.size)
        np.multiply(flat[part], factors[: flat.size - start], out=nudged[part])
    return nudged.reshape(values.shape)


def _poked(values: np.ndarray, share: float) -> np.ndarray:
    """A copy with one element grown: the first that is not zero, from a start away from any edge or centre."""
    poked = values.copy()
    rest = poked.reshape(-1)[int(0.382 * values.size) :]
    rest[np.argmax(rest != 0)] *= 1 + share
    return poked
