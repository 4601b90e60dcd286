"""The data that a GEMM is checked on when the user chose none."""

import math
from dataclasses import replace
from statistics import fmean

from pipeline.operations.gemm.bound import exact_limit
from pipeline.operations.gemm.kernel import Math
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.tensor.dtypes import DType
from pipeline.tensor.fill import Fill

_DEVIATIONS = 4  # nearly every result lies within this many of the mean
_HEADROOM = 1.5


def exact_fills(problem: GemmProblem, arithmetic: Math, like: Fill) -> tuple[Fill, Fill]:
    """Integers for A and B, as wide and as dense as lets the accumulator and D hold the results exactly."""
    for reach in (4, 3, 2, 1):
        ranges = [_small_integers(spec.dtype, reach) for spec in (problem.a, problem.b)]
        terms = _terms_that_fit(problem, arithmetic, *ranges)
        if terms >= problem.k:
            break
    density = math.sqrt(min(1, max(terms, 1) / max(problem.k, 1)))
    a, b = (replace(like, kind="integers", min=values[0], max=values[-1], density=density) for values in ranges)
    return a, b


def realistic_fill(problem: GemmProblem, dtype: DType, default: Fill) -> Fill:
    """Narrow integers get their whole range, which shows sign and packing faults, where the sums cannot overflow."""
    if not dtype.is_integer or dtype.bits > 8 or problem.d.dtype.bits < 32:
        return default
    room = min(problem.accumulator.highest, problem.d.dtype.highest) / (2 * max(1, abs(problem.alpha)))
    reach = max(1, int(math.sqrt(room / max(problem.k, 1))))
    return replace(default, kind="integers", min=max(int(dtype.lowest), -reach), max=min(int(dtype.highest), reach))


def _small_integers(dtype: DType, reach: int) -> range:
    low, high = dtype.default_range
    return range(max(int(low), -reach), min(int(high), reach) + 1)


def _terms_that_fit(problem: GemmProblem, arithmetic: Math, a: range, b: range) -> float:
    products = [x * y for x in a for y in b]
    mean, magnitude, square = fmean(products), fmean(map(abs, products)), fmean(p * p for p in products)
    parts = 4 if problem.a.dtype.kind == "complex" else 1
    in_sum = exact_limit(problem, arithmetic) / (_HEADROOM * magnitude * parts)
    result = 2.0**problem.d.dtype.precision / max(1, abs(problem.alpha))
    in_result = (result / _DEVIATIONS) ** 2 / square
    return min(in_sum, in_result, result / (_HEADROOM * abs(mean)) if mean else math.inf)
