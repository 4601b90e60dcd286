"""The bound against arithmetic simulated in NumPy, and against errors measured on an H200."""

import numpy as np
import pytest

from pipeline.operations.gemm.bound import derive
from pipeline.operations.gemm.data import exact_fills
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.tensor.dtypes import dtype
from pipeline.tensor.fill import Fill
from pipeline.tensor.spec import TensorSpec

FILLS = {"signed": Fill("normal"), "positive": Fill("uniform", min=0, max=1), "constant": Fill("constant", value=0.1)}
ELEMENTS = 200


def problem_of(k, inputs, accumulator="f32", result="f32", **options):
    a, b = TensorSpec.create("A", inputs, (1, k)), TensorSpec.create("B", inputs, (k, 1))
    return GemmProblem(a, b, None, TensorSpec.create("D", result, (1, 1)), dtype(accumulator), **options)


def draw(data, k, storage):
    rng = np.random.default_rng(k)
    size = (2, ELEMENTS, k)
    values = {"signed": rng.normal, "positive": rng.uniform, "constant": lambda size: np.full(size, 0.1)}[data](
        size=size
    )
    return values.astype(storage).astype(float)


def allowance(problem, arithmetic, data, terms):
    bound = derive(problem, arithmetic, [FILLS[data]] * 2)
    magnitude = np.abs(terms).sum(axis=1)
    return bound.slack(np.abs(terms.cumsum(axis=1)[:, 15::16]).max(axis=1), magnitude, (), problem), magnitude


@pytest.mark.parametrize("data", FILLS)
@pytest.mark.parametrize("k", [16, 256, 4096, 16384])
@pytest.mark.parametrize("name", ["f32", "f16"])
def test_a_plain_running_sum_is_within_the_bound(name, k, data):
    storage = dtype(name).numpy
    terms = np.multiply(*draw(data, k, storage))
    slack, _ = allowance(problem_of(k, name, name), "simt", data, terms)
    for order in (terms, terms[:, ::-1]):
        computed = order.astype(storage).cumsum(axis=1, dtype=storage)[:, -1]
        assert (np.abs(computed - terms.sum(axis=1)) <= slack).all()


@pytest.mark.parametrize("k", [16, 1024, 65536])
def test_tf32_in_place_of_f32_is_outside_the_bound(k):
    a, b = draw("signed", k, np.float32)
    slack, _ = allowance(problem_of(k, "f32"), "simt", "signed", a * b)
    computed = (a.astype(np.float16).astype(float) * b.astype(np.float16)).sum(axis=1)  # tf32 has f16's precision
    assert (np.abs(computed - (a * b).sum(axis=1)) > slack).mean() > 0.1


# The largest errors of cuBLAS over 2048 x 2048 elements, in units of 2^-24 * |A| @ |B|, at K = 64, 1024 and 16384.
@pytest.mark.parametrize(
    ("inputs", "fast", "data", "errors"),
    [
        ("f16", False, "signed", (3.4, 7.6, 23)),
        ("f16", False, "positive", (8, 112, 1680)),
        ("e4m3", False, "signed", (4950, 936, 146)),
        ("e4m3", False, "positive", (11800, 13200, 9430)),
        ("e4m3", True, "signed", (5870, 6070, 9710)),
        ("e4m3", True, "positive", (12800, 278000, 4.3e6)),
    ],
)
def test_tensor_cores_are_within_the_bound(inputs, fast, data, errors):
    for k, error in zip((64, 1024, 16384), errors, strict=True):
        terms = np.multiply(*draw(data, k, dtype(inputs).numpy))
        slack, magnitude = allowance(problem_of(k, inputs, fast_accumulation=fast), "tensor_op", data, terms)
        assert error < (slack / magnitude).min() * 2**24


@pytest.mark.parametrize(("inputs", "fast_error"), [("f16", 11100), ("e4m3", 9710)])
def test_a_narrower_sum_than_asked_for_is_outside_the_tensor_core_bound(inputs, fast_error):
    terms = np.multiply(*draw("signed", 16384, dtype(inputs).numpy))
    slack, magnitude = allowance(problem_of(16384, inputs), "tensor_op", "signed", terms)
    assert (slack / magnitude).max() * 2**24 < fast_error / 2


@pytest.mark.parametrize("k", [1, 100, 65536])
@pytest.mark.parametrize(
    ("inputs", "accumulator", "result", "largest_sum", "largest_result"),
    [
        ("bf16", "f32", "bf16", 2**23, 2**8),
        ("f16", "f16", "f16", 2**10, 2**11),
        ("e4m3", "f32", "f32", 2**12, 2**24),
        ("u8", "s32", "u8", 2**31, 255),
    ],
)
def test_the_exact_pass_stays_exact_and_is_not_all_zeros(k, inputs, accumulator, result, largest_sum, largest_result):
    rng = np.random.default_rng(0)
    a, b = (
        rng.integers(fill.min, fill.max + 1, (ELEMENTS, k)) * (rng.random((ELEMENTS, k)) < fill.density)
        for fill in exact_fills(problem_of(k, inputs, accumulator, result), "tensor_op", Fill("normal"))
    )
    assert np.abs(a * b).sum(axis=1).max() <= largest_sum
    results = (a * b).sum(axis=1)
    assert (np.abs(results) <= largest_result).mean() > 0.98
    assert (results != 0).mean() > 0.4
