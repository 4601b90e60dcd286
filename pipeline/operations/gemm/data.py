"""The data that a GEMM is checked on when the user chose none."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from statistics import fmean

from pipeline.operations.gemm.bound import exact_limit
from pipeline.operations.gemm.kernel import Math
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.tensor.dtypes import DType
from pipeline.tensor.fill import Fill

_DEVIATIONS = 4  # nearly every result lies within this many of the mean
_HEADROOM = 1.5
_EXACT_SCALES = range(1, 4)
_SCALE_SPREAD = 0.75  # scales lie within this share of their mean
_BENDING_DEVIATION = 2  # of the sums, so that they cover the part where activations differ
_BENDING_RANGE = (1 / 32, 4)  # of an operand's deviation; any float type of 8 bits holds such values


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


def exact_scale_fill(like: Fill) -> Fill:
    return replace(like, kind="integers", min=_EXACT_SCALES[0], max=_EXACT_SCALES[-1])


def realistic_fills(problem: GemmProblem, automatic: Mapping[str, Fill]) -> dict[str, Fill]:
    """An activation is nearly straight far from 0, so for one the data is shrunk until the sums are near it."""
    operands = [spec for spec in (problem.a, problem.b) if spec.name in automatic]
    fills = {spec.name: _realistic_fill(problem, spec.dtype, automatic[spec.name]) for spec in operands}
    scales = [scale.spec.name for scale in problem.scales if scale.spec.name in automatic]
    gain = 1.0
    if problem.activation != "none" and problem.alpha and problem.k:
        gain = _BENDING_DEVIATION / (abs(problem.alpha) * math.sqrt(problem.k))
    if scales:
        mean = (gain / math.prod(map(_deviation, fills.values()))) ** (1 / len(scales))
        low, high = mean * (1 - _SCALE_SPREAD), mean * (1 + _SCALE_SPREAD)
        fills |= {name: replace(automatic[name], kind="uniform", min=low, max=high) for name in scales}
    elif gain != 1 and (floats := [name for name, fill in fills.items() if fill.kind == "normal"]):
        deviation = min(max(gain ** (1 / len(floats)), _BENDING_RANGE[0]), _BENDING_RANGE[1])
        fills |= {name: replace(fills[name], stddev=deviation) for name in floats}
    return fills


def offsets_fill(problem: GemmProblem, like: Fill, density: float = 1) -> Fill:
    return Fill("offsets", like.seed, value=problem.m, density=density)


def _deviation(fill: Fill) -> float:
    is_range = fill.kind == "integers" and fill.min is not None and fill.max is not None
    return max((fill.max - fill.min) / math.sqrt(12), 1) if is_range else 1  # type: ignore[operator]


def _realistic_fill(problem: GemmProblem, dtype: DType, default: Fill) -> Fill:
    """Narrow integers get their whole range, which shows sign and packing faults, where the sums cannot overflow."""
    if not dtype.is_integer or dtype.bits > 8 or (problem.d.dtype.bits < 32 and not problem.scales):
        return default
    room = min(problem.accumulator.highest, problem.d.dtype.highest) / (2 * max(1, abs(problem.alpha)))
    reach = max(1, int(math.sqrt(room / max(problem.k, 1))))
    return replace(default, kind="integers", min=max(int(dtype.lowest), -reach), max=min(int(dtype.highest), reach))


def _small_integers(dtype: DType, reach: int) -> range:
    low, high = dtype.default_range
    return range(max(int(low), -reach), min(int(high), reach) + 1)


def _terms_that_fit(problem: GemmProblem, arithmetic: Math, a: range, b: range) -> float:
    products = [math.prod(each) for each in product(a, b, *[_EXACT_SCALES] * len(problem.scales))]
    mean, magnitude, square = fmean(products), fmean(map(abs, products)), fmean(p * p for p in products)
    parts = 4 if problem.a.dtype.kind == "complex" else 1
    in_sum = exact_limit(problem, arithmetic) / (_HEADROOM * magnitude * parts)
    reach = math.sqrt(problem.d.dtype.highest) if problem.gated else math.inf  # two results are multiplied
    result = min(2.0**problem.d.dtype.precision, reach) / max(1, abs(problem.alpha))
    in_result = (result / _DEVIATIONS) ** 2 / square
    return min(in_sum, in_result, result / (_HEADROOM * abs(mean)) if mean else math.inf)
