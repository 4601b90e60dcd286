"""The activations in 64 bits, and what they make of an allowance. kernels/gemm/reference.cu has the twin."""

import math
from collections.abc import Callable

import numpy as np

from pipeline.operations.gemm.keys import Activation
from pipeline.operations.gemm.problem import GemmProblem

_ROUNDINGS = 16  # in evaluating one by erf, exp or tanh
_TANH_INSTRUCTION_ERROR = 2.0**-16  # of x/2 * tanh.approx, for each unit of x
_HALF_CURVATURE = 0.4  # no activation's second derivative is over twice this
_DEEPEST_DIP = 0.28  # below zero

_erfc = np.vectorize(math.erfc, otypes=[float])
# None is written with 1 + erf or 1 + tanh, which cancel below zero.
FUNCTIONS: dict[Activation, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * _erfc(-x / math.sqrt(2)),
    "gelu_tanh": lambda x: x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / (1 + np.exp(-x)),
}


def bends(activation: Activation) -> bool:
    return activation not in ("none", "relu")


def unit_roundoff(problem: GemmProblem) -> float:
    accumulator = problem.accumulator
    return 2.0 ** -(24 if accumulator.is_integer else accumulator.precision)


def evaluation_error(problem: GemmProblem) -> float:
    """How far a right activation of an exact x may be off, for each unit of |x|."""
    if not bends(problem.activation):
        return 0
    unit = unit_roundoff(problem)
    may_use_instruction = problem.activation != "gelu" and unit >= 2.0**-24
    return max(_ROUNDINGS * unit, _TANH_INSTRUCTION_ERROR * may_use_instruction)


def activate(problem: GemmProblem, x: np.ndarray, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the m x n values before the activation, and their allowances, to D's."""
    if problem.gated:
        (x, value), (slack, value_slack) = np.split(x, 2, axis=-1), np.split(slack, 2, axis=-1)
    function = FUNCTIONS[problem.activation]
    y = function(x)
    moved = np.maximum(np.abs(function(x + slack) - y), np.abs(function(x - slack) - y))
    dip = np.minimum(_HALF_CURVATURE * slack**2, _DEEPEST_DIP) * bends(problem.activation)  # between the two ends
    slack = moved + dip + evaluation_error(problem) * np.abs(x)
    if not problem.gated:
        return y, slack
    product, unit = y * value, unit_roundoff(problem)
    slack = slack * (np.abs(value) + value_slack) + np.abs(y) * value_slack
    is_exact = (slack == 0) & (np.abs(product) * unit <= 1)
    return product, np.where(is_exact, 0, slack + 2 * unit * np.abs(product))
