"""What evaluating a formula again, on changed inputs or with its steps rounded, shows of a right kernel's errors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.errors import ConfigError
from pipeline.verify.allowance import DEEP_SUM, FEW_OUTPUTS, Allowance, Arithmetic
from pipeline.verify.output import CheckedOutput, is_whole
from pipeline.verify.rounding import Rounding

Arrays = Mapping[str, np.ndarray]
Results = dict[CheckedOutput, np.ndarray]

LEAST_NUDGE = 2.0**-12
NUDGE_PERIOD = 65537  # a prime, so that no row length lines up with it
ROUNDING_TRIALS = 8
_SPREADS_ALLOWED = 4


@dataclass(frozen=True)
class Probes:
    compute: Callable[[Arrays, Rounding | None], Results]
    arithmetic: Arithmetic
    tensors: Arrays

    def sensitivity(self, results: Results) -> Results:
        """The size of the terms behind each element, which a sum that cancels does not show."""
        largest = {output: np.zeros(values.shape) for output, values in results.items()}
        if not self._floats or not results:
            return largest
        # Well above the rounding errors, so that a step in the function cannot excuse a wrong side of it.
        nudge = max(LEAST_NUDGE, *(8 * self.arithmetic.stored_error(output.spec.dtype) for output in results))
        random = np.random.default_rng(0)
        for _ in range(4 if min(output.size for output in results) < FEW_OUTPUTS else 3):
            nudged = {name: _nudged(values, nudge, random) for name, values in self._floats.items()}
            for output, move in self._moves(nudged, results).items():
                np.maximum(largest[output], move, out=largest[output])
        return {output: np.divide(move, nudge, out=move) for output, move in largest.items()}

    def depth(self, results: Results) -> dict[CheckedOutput, float]:
        """Terms in an output: the share of outputs that one input element reaches, times the input's size."""
        depth = dict.fromkeys(results, 0.0)
        for name, values in self._floats.items() if results else ():
            if values.size >= DEEP_SUM:
                for output, move in self._moves({name: _poked(values, 1 / 16)}, results).items():
                    depth[output] = max(depth[output], values.size * np.count_nonzero(move) / move.size)
        return depth

    def exact_outputs(self, results: Results) -> list[CheckedOutput]:
        """Those that are whole on these whole inputs, and on others too, as a mean that is whole by luck is not."""
        whole = {each: values for each, values in results.items() if each.needs_default and each.holds_whole(values)}
        if not whole or not all(map(is_whole, self.tensors.values())):
            return []
        doubled = {name: _poked(values, 1) for name, values in self._floats.items()}
        return [output for output, move in self._moves(doubled, whole).items() if is_whole(move)]

    def rounding(self, results: Results, is_extra_data: bool) -> dict[CheckedOutput, Allowance]:
        """How far each element moves as the formula's own steps round."""
        types = [output.spec.dtype for output in results]
        error = max(map(self.arithmetic.step_error, types))
        stored = [self.arithmetic.stored_error(each) / 2 for each in types if is_extra_data and not each.is_integer]
        squares = {output: np.zeros(values.shape) for output, values in results.items()}
        for trial in range(ROUNDING_TRIALS):
            # Extra data is full of ties, which the user never said how to break.
            random, share = np.random.default_rng(trial // 2), (-1) ** trial * error
            untied = {name: _nudged(values, share, random) for name, values in self._floats.items() if is_extra_data}
            rounding = Rounding(trial, error, self.arithmetic.tensor_core_type, max(stored, default=0))
            for output, move in self._moves(untied, results, rounding).items():
                combine = np.maximum if output.spec.dtype.is_integer else np.add
                combine(squares[output], move**2, out=squares[output])

        def allowance(output: CheckedOutput, total: np.ndarray) -> Allowance:
            if output.spec.dtype.is_integer:
                return Allowance(slack=np.where(total > 0, np.inf, 0) if is_extra_data else np.sqrt(total))
            # A few trials can all come out small, but seldom along a whole row.
            pooled = np.maximum(total, np.median(total, axis=-1, keepdims=True))
            return Allowance(slack=_SPREADS_ALLOWED * np.sqrt(pooled / ROUNDING_TRIALS))

        return {output: allowance(output, total) for output, total in squares.items()}

    @property
    def _floats(self) -> Arrays:
        return {name: values for name, values in self.tensors.items() if values.dtype.kind in "fc" and values.size}

    def _moves(self, changed: Arrays, results: Results, rounding: Rounding | None = None) -> Results:
        """How far each result moves on other inputs. A formula that refuses them only tells us less."""
        try:
            others = self.compute({**self.tensors, **changed}, rounding)
        except ConfigError:
            return {}
        return {output: _distance(others[output], values) for output, values in results.items() if output in others}


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    distance = np.abs(a - b) if a.dtype.kind in "fc" else np.abs(a.astype(float) - b)
    distance[~np.isfinite(distance)] = 0
    return distance


def _nudged(values: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Each element moved by its own random share, from a repeating table, since drawing them all is slow."""
    factors = 1 + share * random.uniform(-1, 1, min(values.size, NUDGE_PERIOD))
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
