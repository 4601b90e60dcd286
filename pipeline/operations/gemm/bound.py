"""How far a right GEMM may be from the true sum. docs/verification.md derives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from pipeline.operations.gemm.kernel import Math
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.tensor.dtypes import DType
from pipeline.tensor.fill import Fill

_RANDOM_WALK = 3.0  # times sqrt(steps): about 12 standard deviations of the error of a one-signed sum
_TRUNCATION = 4.0  # a tensor core loses less than this many units in one instruction
_EPILOGUE_ROUNDINGS = 4.0
_SCALING_ROUNDINGS = 4.0
_FP8_BITS = 13  # what fp8 tensor cores keep while summing
_FP8_CHUNK_ERROR = 2.0**-9
_FP8_FAST_STEP_ERROR = 2.0**-15


@dataclass(frozen=True)
class Bound:
    """Coefficients of one element's allowance. kernels/gemm/reference.cu evaluates the same formula as `slack`."""

    exact_below: float  # whole terms whose magnitudes add up to no more than this are summed without error
    relative: float  # error for each unit of the partial sums' size
    unseen: float  # partial sums in another order may exceed the reference's by this share of the magnitude
    stagnation: float  # K times the unit roundoff
    underflow: float
    epilogue: float

    def slack(
        self, peak: np.ndarray, magnitude: np.ndarray, addends: Sequence[np.ndarray], problem: GemmProblem
    ) -> np.ndarray:
        """`peak` is the largest |partial sum|, `magnitude` is |A| @ |B|, and `addends` are |beta * C| and |bias|."""
        addend = sum(addends)
        alpha = abs(problem.alpha)
        swamped = self.stagnation * peak / np.maximum(magnitude, np.finfo(float).tiny)
        in_sum = self.relative * (peak + self.unseen * magnitude) + np.minimum(swamped**2, 1) * peak + self.underflow
        is_exact = magnitude <= self.exact_below
        stays_exact = is_exact & problem.has_whole_scalars
        for each in addends:
            stays_exact = stays_exact & (each == np.rint(each))
        stays_exact &= alpha * magnitude + addend <= self.exact_below
        return alpha * np.where(is_exact, 0, in_sum) + np.where(stays_exact, 0, self.epilogue * (alpha * peak + addend))


def derive(problem: GemmProblem, arithmetic: Math, fills: Sequence[Fill | None]) -> Bound:
    """`fills` are A's and B's, and then those of the scales."""
    accumulator = problem.accumulator
    if accumulator.is_integer:
        is_exact = problem.has_whole_scalars and problem.d.dtype.is_integer and not problem.is_fused
        return Bound(-1, 0, 0, 0, 0, epilogue=0 if is_exact else _EPILOGUE_ROUNDINGS * 2.0**-24)

    unit = 2.0**-accumulator.precision
    if accumulator.precision > 24:
        unit *= 2  # the reference sums no more precisely than the kernel does
    steps = max(problem.k, 1) * (2 if accumulator.kind == "complex" else 1)
    # Errors cancel only if the terms are random; on constant or smooth data they all lean one way.
    relative = unit * (_RANDOM_WALK * math.sqrt(steps) if any(map(_is_random, fills[:2])) else steps + _RANDOM_WALK)
    if arithmetic == "tensor_op" and accumulator.precision == 24:
        relative += _tensor_core_error(problem, unit)
    relative += _SCALING_ROUNDINGS * unit * bool(problem.scales)
    factors = (problem.a, problem.b, *(scale.spec for scale in problem.scales))
    are_whole = all(map(_is_whole, fills, (spec.dtype for spec in factors)))
    density = math.prod(fill.density for fill in fills if fill)
    return Bound(
        exact_below=exact_limit(problem, arithmetic) if are_whole else -1,
        relative=relative,
        unseen=min(1, 4 / math.sqrt(max(steps * density, 1))),
        stagnation=steps * unit,
        underflow=steps * _smallest(accumulator),
        epilogue=_EPILOGUE_ROUNDINGS * unit,
    )


def exact_limit(problem: GemmProblem, arithmetic: Math) -> float:
    """Sums of whole numbers are exact up to here."""
    bits = problem.accumulator.precision
    return 2.0 ** ((min(bits, _FP8_BITS) if _is_fp8(problem) and arithmetic == "tensor_op" else bits) - 1)


def default_arithmetic(problem: GemmProblem) -> Math:
    """Tensor cores take these types as they are, so a kernel may be expected to use them."""
    return "tensor_op" if problem.a.dtype.name == "tf32" or problem.a.dtype.bits <= 16 else "simt"


def _tensor_core_error(problem: GemmProblem, unit: float) -> float:
    """They truncate, so the error grows with the number of instructions and never cancels."""
    terms_an_instruction = 8 if problem.a.dtype.bits >= 32 else 16
    error = _TRUNCATION * unit * math.ceil(problem.k / terms_an_instruction)
    if _is_fp8(problem):
        error += _FP8_CHUNK_ERROR + (_FP8_FAST_STEP_ERROR * problem.k if problem.fast_accumulation else 0)
    return error


def _is_fp8(problem: GemmProblem) -> bool:
    return problem.a.dtype.kind == "float" and problem.a.dtype.bits == 8


def _smallest(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype.numpy).smallest_subnormal)


def _is_random(fill: Fill | None) -> bool:
    """Spread widely enough that successive terms round independently."""
    if fill is None:
        return False
    if fill.kind == "normal":
        return 4 * fill.stddev >= abs(fill.mean) and fill.stddev > 0
    if fill.kind in ("uniform", "integers"):
        return fill.min is None or fill.max is None or 2 * (fill.max - fill.min) > max(abs(fill.min), abs(fill.max))
    return False


def _is_whole(fill: Fill | None, dtype: DType) -> bool:
    if dtype.is_integer:
        return True
    if fill is None:
        return False
    if fill.kind in ("constant", "sequential"):
        given = (fill.value,) if fill.kind == "constant" else (fill.start, fill.delta)
        return all(float(value).is_integer() for value in given)
    is_rounded = fill.kind in ("uniform", "normal") and fill.scale is not None and fill.scale <= 0
    return is_rounded or fill.kind in ("integers", "identity")
