"""Large outputs: a sample of the rows gives the allowance, and only the windows that mismatch get their own."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.tensor.ref import TensorRef
from pipeline.verify.allowance import SAMPLE
from pipeline.verify.output import CheckedOutput
from pipeline.verify.pieces import LARGE, PIECE, Box, covering, split
from pipeline.verify.probes import POKED_AT
from pipeline.verify.reference import Expectation, Inputs

_STRETCHES, _STRETCHES_ON_EXTRA_DATA = 32, 4
_CAVEAT = "The count may be high: elements well past the first wrong ones were given only part of their allowance."

# The slack of a box of an output, or None if there is none.
Slack = Callable[[Inputs, CheckedOutput, Box, bool], np.ndarray | None]


@dataclass(frozen=True)
class Cuts:
    """The ways to take a part of an output, whose first few axes may be cut."""

    output: CheckedOutput
    axes: int

    @property
    def whole(self) -> Box:
        return ((0, self.output.shape[0]),)

    @property
    def last(self) -> Box:
        """What is enough to check on extra data, whose faults show in any row, or in the last."""
        if self.output.size <= LARGE:
            return self.whole
        *outer, (_, rows) = next(split(self.whole, self.output.shape, LARGE // 2, self.axes))
        *lengths, length = self.output.shape[: len(outer) + 1]
        return (*((each - 1, each) for each in lengths), (length - rows, length))

    def windows(self, box: Box) -> Iterator[Box]:
        return split(box, self.output.shape, LARGE, self.axes)

    def sample(self, is_extra_data: bool) -> tuple[list[Box], np.ndarray]:
        """Stretches of rows spread over the output, and the share of all rows that each of their rows stands for.

        One lies where a probe pokes an input, and stands only for itself.
        """
        output = self.output
        if output.size <= LARGE:
            return [self.whole], np.ones(output.shape[0])
        lead = output.shape[: len(next(split(self.whole, output.shape, PIECE, self.axes)))]
        length, row = math.prod(lead), math.prod(output.shape[len(lead) :])
        stretches = _STRETCHES_ON_EXTRA_DATA if is_extra_data else _STRETCHES
        rows, count = -(-SAMPLE // stretches // row), min(stretches, max(2, LARGE // row))
        poked = np.unravel_index(int(POKED_AT * output.spec.size), output.spec.shape)
        centre = int(
            np.ravel_multi_index(
                [at - low for at, (low, _) in zip(poked, output.bounds[: len(lead)], strict=False)], lead, "clip"
            )
        )
        reach = rows if row <= PIECE else 0  # for a result that is shifted against its input
        near = (max(centre - reach, 0), min(centre + reach + 1, length))
        # At random within its share of the rows, so that no period of the data lines up with the sample.
        starts = ((np.arange(count) + np.random.default_rng(0).random(count)) / count * (length - rows + 1)).astype(int)
        far = [(start, start + rows) for start in sorted(set(starts.tolist())) if not near[0] - rows < start < near[1]]
        counts = [near[1] - near[0], len(far) * rows]
        shares = np.repeat([1, (length - counts[0]) / max(counts[1], 1)], counts)
        return [box for span in (near, *far) for box in covering(*span, lead)], shares


@dataclass
class CloserLook:
    """Kept with its expectation, so that a sweep finds each window's slack once."""

    output: CheckedOutput
    windows: Sequence[Box]
    slack_of: Slack
    slack: TensorRef | None = None
    done: set[tuple[Box, bool]] = field(default_factory=set)

    def __call__(self, inputs: Inputs, first: Expectation, fails: Callable[[Expectation], bool]) -> Expectation:
        """Stops at the first window that is wrong with all its allowance."""
        if not self.slack:
            self.slack = inputs.allocate(self.output.slack_spec)
            inputs.device.memset(self.slack.pointer, 0, self.slack.spec.nbytes)
        wider = replace(first, tolerance=replace(first.tolerance, slack=self.slack))
        for box in self.windows:
            window = replace(wider, region=self.output.region_of(box))
            for rounds in (False, True):  # rounding the formula's own steps too costs several times more
                if not fails(window):
                    break
                self._widen(inputs, self.slack, box, rounds)
            else:
                if fails(window):
                    return wider if box == self.windows[-1] else replace(wider, caveat=_CAVEAT)
        return wider

    def _widen(self, inputs: Inputs, slack: TensorRef, box: Box, rounds: bool) -> None:
        if (box, rounds) not in self.done and (found := self.slack_of(inputs, self.output, box, rounds)) is not None:
            self.output.upload_box(inputs.device, slack, box, found.astype(np.float32))
        self.done.add((box, rounds))
