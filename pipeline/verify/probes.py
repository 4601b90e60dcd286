"""What evaluating a formula again, on changed inputs or with its steps rounded, shows of a right kernel's errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from pipeline.errors import ConfigError
from pipeline.verify.allowance import DEEP_SUM, FEW_OUTPUTS, Allowance, Arithmetic
from pipeline.verify.evaluation import Change, Changes, OnHost, Results, Rows
from pipeline.verify.memory import is_out_of_memory
from pipeline.verify.output import CheckedOutput, is_whole
from pipeline.verify.pieces import LARGE, CannotSplit
from pipeline.verify.rounding import Rounding, Stored

POKED_AT = 0.382  # of the way through a tensor: away from any edge or centre
LEAST_NUDGE = 2.0**-12
NUDGE_PERIOD = 65537  # a prime, so that no row length lines up with it
ROUNDING_TRIALS = 8
_SPREADS_ALLOWED = 4


@dataclass(frozen=True)
class Probes:
    """The results that it is given are NumPy's, and hold only `rows` if there are any."""

    evaluation: OnHost
    arithmetic: Arithmetic
    rows: Rows | None = None
    shares: Mapping[CheckedOutput, np.ndarray] = field(default_factory=dict)  # of all rows, that each stands for

    def sensitivity(self, results: Results) -> Results:
        """The size of the terms behind each element, which a sum that cancels does not show."""
        largest = {output: np.zeros(values.shape) for output, values in results.items()}
        if not self._floats or not results:
            return largest
        # Well above the rounding errors, so that a step in the function cannot excuse a wrong side of it.
        nudge = max(LEAST_NUDGE, *(8 * self.arithmetic.stored_error(output.spec.dtype) for output in results))
        random = np.random.default_rng(0)
        for _ in range(4 if min(output.size for output in results) < FEW_OUTPUTS else 3):
            nudged = self._nudges(nudge, random)
            for output, move in self._moves(nudged, results).items():
                np.maximum(largest[output], move, out=largest[output])
        return {output: np.divide(move, nudge, out=move) for output, move in largest.items()}

    def depth(self, results: Results) -> dict[CheckedOutput, float]:
        """Terms in an output: the share of outputs that one input element reaches, times the input's size."""
        depth = dict.fromkeys(results, 0.0)
        for name, size in self._floats.items() if results else ():
            if size >= DEEP_SUM:
                for output, move in self._moves({name: partial(_poke, 1 / 16)}, results).items():
                    by_row = (move != 0).reshape(len(move), -1).mean(axis=1)
                    depth[output] = max(depth[output], size * np.average(by_row, weights=self.shares.get(output)))
        return depth

    def exact_outputs(self, results: Results) -> list[CheckedOutput]:
        """Those that are whole on these whole inputs, and on others too, as a mean that is whole by luck is not."""
        whole = {each: values for each, values in results.items() if each.needs_default and each.holds_whole(values)}
        if not whole or not all(is_whole(self.evaluation.tensor(name)) for name in self._floats):
            return []
        if self.rows:
            everywhere = self.evaluation.results()
            whole = {each: values for each, values in whole.items() if each.holds_whole(everywhere.pop(each))}
        doubled = dict.fromkeys(self._floats, partial(_poke, 1))
        return [output for output, move in self._moves(doubled, whole).items() if is_whole(move)]

    def rounding(self, results: Results, is_extra_data: bool, outputs: Stored) -> dict[CheckedOutput, Allowance]:
        """How far each element moves as the formula's own steps round, and as it goes on from rounded `outputs`."""
        types = [output.spec.dtype for output in results]
        error = max(map(self.arithmetic.step_error, types))
        stored = [self.arithmetic.stored_error(each) / 2 for each in types if is_extra_data and not each.is_integer]
        squares = {output: np.zeros(values.shape) for output, values in results.items()}
        # Extra data is full of ties, which the user never said how to break. Only one kind asks how they fall.
        fills = self.evaluation.inputs.fills.values()
        unties = is_extra_data and not any(fill and fill.kind == "ties" for fill in fills)
        for trial in range(ROUNDING_TRIALS):
            random, share = np.random.default_rng(trial // 2), (-1) ** trial * error
            untied = self._nudges(share, random) if unties else {}
            rounding = Rounding(trial, error, self.arithmetic.tensor_core_type, max(stored, default=0))
            for output, move in self._moves(untied, results, rounding).items():
                combine = np.maximum if output.spec.dtype.is_integer else np.add
                combine(squares[output], move**2, out=squares[output])
        reread = self._moves({}, results, Rounding(0, 0, stored=outputs)) if outputs else {}

        def allowance(output: CheckedOutput, total: np.ndarray) -> Allowance:
            if output.spec.dtype.is_integer:
                return Allowance(slack=np.where(total > 0, np.inf, 0) if is_extra_data else np.sqrt(total))
            # A few trials can all come out small, but seldom along a whole row.
            pooled = np.maximum(total, np.median(total, axis=-1, keepdims=True))
            return Allowance(slack=_SPREADS_ALLOWED * np.sqrt(pooled / ROUNDING_TRIALS))

        return {each: allowance(each, total) + Allowance(slack=reread.get(each)) for each, total in squares.items()}

    @property
    def _floats(self) -> dict[str, int]:
        """The inputs that can be moved, and their sizes."""
        specs = {name: ref.spec for name, ref in self.evaluation.refs.items()}
        return {name: spec.size for name, spec in specs.items() if spec.size and not spec.dtype.is_integer}

    def _nudges(self, share: float, random: np.random.Generator) -> dict[str, Change]:
        """Each element moves by its own random share, from a repeating table, since drawing them all is slow."""
        tables = {name: random.uniform(-1, 1, min(size, NUDGE_PERIOD)) for name, size in self._floats.items()}
        return {name: partial(_scale, self.evaluation.asarray(1 + share * table)) for name, table in tables.items()}

    def _moves(self, changes: Changes, results: Results, rounding: Rounding | None = None) -> Results:
        """How far each result moves on other inputs. A formula that refuses them only tells us less."""
        try:
            others = self.evaluation.results(changes, rounding)
            others = self.evaluation.on_host(
                {each: others[each] for each in results if each in others}, self.rows, rounding
            )
        except (ConfigError, CannotSplit) as error:
            if is_out_of_memory(error):
                raise
            return {}
        return {output: _distance(values, results[output]) for output, values in others.items()}


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    distance = np.abs(a - b) if a.dtype.kind in "fc" else np.abs(a.astype(float) - b)
    distance[~np.isfinite(distance)] = 0
    return distance


def _scale(factors: Any, values: Any, first: int, _: int) -> None:
    period = len(factors)
    head = min(-first % period, len(values))
    tail = len(values) - (len(values) - head) % period
    values[:head] *= factors[first % period :][:head]
    body = values[head:tail].reshape((tail - head) // period, period)
    body *= factors
    values[tail:] *= factors[: len(values) - tail]


def _poke(share: float, values: Any, first: int, size: int) -> None:
    """Grows one element: the first that is not zero from a place on."""
    if 0 <= (start := int(POKED_AT * size) - first) < len(values):
        rest = values[start : start + LARGE]
        rest[int(((rest != 0) * 1).argmax())] *= 1 + share
