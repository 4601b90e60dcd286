"""Large outputs: a sample of the rows gives the allowance, and only the windows that mismatch get their own."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.tensor.ref import TensorRef
from pipeline.tensor_ops.transfer import upload_span
from pipeline.verify.allowance import SAMPLE
from pipeline.verify.output import CheckedOutput, Region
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


def last_rows(output: CheckedOutput) -> Span:
    """What is enough to check on extra data, whose faults show in any row, or in the last."""
    length = output.shape[0]
    return (length - max(1, LARGE * length // output.size), length) if output.size > 4 * LARGE else (0, length)


def region_of(output: CheckedOutput, span: Span) -> Region:
    (top, _), *other_axes = output.bounds
    return ((top + span[0], top + span[1]), *other_axes)


@dataclass
class CloserLook:
    """Kept with its expectation, so that a sweep finds each window's slack once."""

    output: CheckedOutput
    rows: Span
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
        (begin, end), step = self.rows, max(1, LARGE // math.prod(output.shape[1:]))
        for start in range(begin, end, step):
            stop = min(start + step, end)
            window = replace(wider, region=region_of(output, (start, stop)))
            for level in _LEVELS:
                if not fails(window):
                    break
                self._widen(inputs, (start, stop), level)
            else:
                if fails(window):
                    caveat = f"The count may be high: only the first {stop} rows were given their whole allowance."
                    return replace(wider, caveat=caveat if stop < end else "")
        return wider

    def _widen(self, inputs: Inputs, span: Span, level: bool) -> None:
        if (span, level) in self.done:
            return
        if (slack := self.slack_of(inputs, self.output, span, level)) is not None:
            assert self.slack
            first = (self.output.bounds[0][0] + span[0]) * math.prod(self.output.spec.shape[1:])
            upload_span(inputs.device, self.slack, first, self.output.in_whole_rows(slack).astype(np.float32))
        self.done.add((span, level))
