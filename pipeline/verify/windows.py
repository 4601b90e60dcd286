"""Large outputs: a sample of the rows gives the allowance, and only the windows that mismatch get their own."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.tensor.ref import TensorRef
from pipeline.verify.allowance import SAMPLE
from pipeline.verify.output import CheckedOutput
from pipeline.verify.pieces import LARGE, Span
from pipeline.verify.probes import POKED_AT
from pipeline.verify.reference import Expectation, Inputs

_STRETCHES = 32
_LEVELS = (False, True)  # whether the formula's own steps are rounded too, which costs several times more

# The slack of some rows of an output, or None if there is none.
Slack = Callable[[Inputs, CheckedOutput, Span, bool], np.ndarray | None]


def sample_rows(output: CheckedOutput) -> tuple[list[Span], np.ndarray]:
    """Stretches spread over the output, and the share of all rows that each of their rows stands for.

    One lies where a probe pokes an input, and stands only for itself.
    """
    length, row = output.shape[0], math.prod(output.shape[1:])
    rows = -(-SAMPLE // _STRETCHES // max(row, 1))
    count = min(_STRETCHES, max(2, LARGE // max(row, 1)))
    if output.size <= LARGE or length <= count * rows + 2 * rows + 1:
        return [(0, length)], np.ones(length)
    centre = min(max(int(POKED_AT * output.spec.shape[0]) - output.bounds[0][0], rows), length - rows - 1)
    poked = (centre - rows, centre + rows + 1)
    # At random within its share of the rows, so that no period of the data lines up with the sample.
    starts = (
        ((np.arange(count) + np.random.default_rng(0).random(count)) / count * (length - rows)).astype(int).tolist()
    )
    others = [(start, start + rows) for start in starts if not poked[0] - rows < start < poked[1]] or [(0, rows)]
    near, far = 2 * rows + 1, len(others) * rows
    return [poked, *others], np.repeat([1, (length - near) / far], [near, far])


@dataclass
class CloserLook:
    """Kept with its expectation, so that a sweep finds each window's slack once."""

    output: CheckedOutput
    slack_of: Slack
    slack: TensorRef | None = None
    done: set[tuple[Span, bool]] = field(default_factory=set)

    def __call__(self, inputs: Inputs, first: Expectation, fails: Callable[[Expectation], bool]) -> Expectation:
        """Stops at the first window that is wrong with all its allowance."""
        output = self.output
        if not self.slack:
            self.slack = inputs.allocate(output.slack_spec)
            inputs.device.memset(self.slack.pointer, 0, self.slack.spec.nbytes)
        wider = replace(first, tolerance=replace(first.tolerance, slack=self.slack))
        (top, _), *other_axes = output.bounds
        length, rows = output.shape[0], max(1, LARGE // math.prod(output.shape[1:]))
        for start in range(0, length, rows):
            stop = min(start + rows, length)
            window = replace(wider, region=((top + start, top + stop), *other_axes))
            for level in _LEVELS:
                if not fails(window):
                    break
                self._widen(inputs, (start, stop), level)
            else:
                if fails(window):
                    caveat = f"Past position {top + stop - 1} of its first axis, the count may include right elements."
                    return replace(wider, caveat=caveat if stop < length else "")
        return wider

    def _widen(self, inputs: Inputs, span: Span, level: bool) -> None:
        if (span, level) in self.done:
            return
        if (slack := self.slack_of(inputs, self.output, span, level)) is not None:
            assert self.slack
            first = (self.output.bounds[0][0] + span[0]) * math.prod(self.output.spec.shape[1:])
            values = np.ascontiguousarray(self.output.in_whole_rows(slack), np.float32)
            inputs.device.upload(self.slack.data(first).address, values)
        self.done.add((span, level))
