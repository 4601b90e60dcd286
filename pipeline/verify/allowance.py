"""The default tolerance of an output whose algorithm is unknown. docs/your-kernel.md explains the model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.tensor.dtypes import DType
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.tolerance import Tolerance

F32_BITS, F64_BITS = 24, 53
NARROWEST_ARITHMETIC_BITS = 8  # fp8 is stored, but never computed in
LONGEST_TENSOR_CORE_SUM = 2**16
LONGEST_RUNNING_SUM = 2**14
SAMPLE = 2**16
FEW_OUTPUTS = 64  # too few for their median to give a scale
DEEP_SUM = 64
# Masks and sentinels can be most of a tensor; they must not set the scale for the rest.
SENTINEL_SCALE = 256.0


@dataclass(frozen=True)
class Allowance:
    """A Tolerance whose slack is still on the host."""

    atol: float = 0
    rtol: float = 0
    slack: np.ndarray | None = None

    @classmethod
    def given(cls, tolerance: Tolerance | None, is_extra_data: bool = False) -> "Allowance":
        """An atol was chosen for values near 1, so on other data it grows with them."""
        return cls(tolerance.atol, tolerance.rtol + is_extra_data * tolerance.atol) if tolerance else cls()

    @classmethod
    def exact(cls) -> "Allowance":
        """For whole numbers: room for a kernel that rounds on its way, and none for a lost term."""
        return cls(atol=0.4)

    def __add__(self, other: "Allowance") -> "Allowance":
        slack = self.slack if other.slack is None else other.slack if self.slack is None else self.slack + other.slack
        return Allowance(self.atol + other.atol, self.rtol + other.rtol, slack)

    @property
    def hides_a_unit(self) -> bool:
        return self.atol > self.exact().atol


@dataclass(frozen=True)
class Arithmetic:
    """What a case's types say of how a right kernel may round."""

    input_bits: int = F64_BITS  # the fewest significand bits among the float inputs
    workspace_bits: int = F64_BITS
    is_regular: bool = False  # the inputs are constant or sequential, so that successive terms round the same way
    tensor_core_type: DType | None = None  # the narrowest of the inputs that a tensor core takes in 16 bits or as tf32

    @classmethod
    def of(cls, inputs: Sequence[TensorSpec], workspace: Iterable[TensorSpec], is_regular: bool) -> "Arithmetic":
        narrow = (spec.dtype for spec in inputs if spec.dtype.name in ("f16", "bf16", "tf32"))
        narrowest = min(narrow, key=lambda dtype: dtype.precision, default=None)
        return cls(_fewest_bits(inputs), _fewest_bits(workspace), is_regular, narrowest)

    def step_error(self, output: DType) -> float:
        """Of one value that a few operations lie behind, fast math's among them."""
        return 16 * 2.0 ** -(F32_BITS if output.is_integer else self._summed_bits(output))

    def least_allowance(self, output: DType, values: np.ndarray, depth: float) -> Allowance:
        """The part that needs no sensitivity, and so no more evaluations."""
        error = self.stored_error(output) + self.summed_error(output, depth)
        return Allowance(error * typical_scale(np.abs(sample(values))) + self._flushed(output), error)

    def stored_error(self, output: DType) -> float:
        """Of rounding a few intermediate results to the output's type, as a share of an element's scale."""
        return 2 * 2.0 ** -max(min(output.precision, self.workspace_bits), NARROWEST_ARITHMETIC_BITS)

    def summed_error(self, output: DType, depth: float) -> float:
        """Of the arithmetic behind an element that sums `depth` terms in any order."""
        roundings = 32 + 2 * math.sqrt(depth) + depth / 256  # a long running sum also loses its smallest terms
        if self.input_bits < F32_BITS:
            roundings += min(depth, LONGEST_TENSOR_CORE_SUM) / 8  # tensor cores truncate, so their error adds up
        if self.is_regular:
            roundings += min(depth, LONGEST_RUNNING_SUM) / 4
        return roundings * 2.0 ** -self._summed_bits(output)

    def allowance(self, output: DType, values: np.ndarray, sensitivity: np.ndarray, depth: float) -> Allowance:
        """For exact values. `sensitivity` is how far each moves when the inputs move by a share of themselves."""
        stored, summed = self.stored_error(output), self.summed_error(output, depth)
        sizes = np.abs(values)
        # A right kernel keeps an ill-conditioned step, such as the angle of a rotation, out of the narrow type.
        tame = sensitivity
        if values.size >= FEW_OUTPUTS:
            tame = np.fmin(sensitivity, sizes + 2 * typical_scale(sample(sizes)))
        atol = stored * _typical(sizes, tame) + summed * _typical(sizes, sensitivity) + self._flushed(output)
        slack = np.minimum(stored * tame + summed * sensitivity, np.finfo(np.float32).max)
        return Allowance(atol, stored + summed, slack.astype(np.float32))

    def allowance_of_rounded(self, output: DType, sizes: np.ndarray, depth: float) -> Allowance:
        """For values that another kernel computed, with errors of its own and an unknown sensitivity."""
        error = 2 * (self.stored_error(output) + self.summed_error(output, depth))
        one_step = 2 * 2.0**-output.precision
        return Allowance(2 * error * typical_scale(sizes) + self._flushed(output), max(error, one_step))

    def _summed_bits(self, output: DType) -> int:
        return F64_BITS if min(self.input_bits, self.workspace_bits, output.precision) > F32_BITS else F32_BITS

    def _flushed(self, output: DType) -> float:
        """Fast math flushes subnormal numbers to zero."""
        return float(np.finfo(np.float64 if self._summed_bits(output) == F64_BITS else np.float32).tiny)


def _typical(sizes: np.ndarray, sensitivity: np.ndarray) -> float:
    sizes, moves = sample(sizes), sample(sensitivity)
    if (moving := moves > 0).any():  # constants set no scale, and nor do the rare jumps of a step function
        sizes = (sizes + moves if moving.mean() > 1 / 8 else sizes)[moving]
    return typical_scale(sizes)


def typical_scale(sizes: np.ndarray) -> float:
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return 0.0
    low, median = np.quantile(sizes, [0.1, 0.5], method="lower")
    return float(min(median, max(low, SENTINEL_SCALE)))


def sample(values: np.ndarray) -> np.ndarray:
    """The same places for every array of one size."""
    if values.size <= SAMPLE:
        return values.ravel()
    return values.flat[np.random.default_rng(0).integers(values.size, size=SAMPLE)]


def least_depth(inputs: Iterable[TensorSpec], outputs: int) -> float:
    """The terms in each output, if it is to depend on every element of the largest input."""
    return max((spec.size for spec in inputs), default=0) / max(outputs, 1)


def _fewest_bits(specs: Iterable[TensorSpec]) -> int:
    return min((spec.dtype.precision for spec in specs if not spec.dtype.is_integer), default=F64_BITS)
