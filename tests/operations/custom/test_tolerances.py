"""The default tolerance, held to kernels that are known to be right and kernels that are known to be wrong."""

import numpy as np
import pytest

SAXPY = "2.7 * x + w"
GELU = "x / 2 * (1 + erf(x / sqrt(2)))"
MASKED = "where(arange(n) % 16, -1e30, x * w)"
LAPLACIAN = "concatenate([x[:1], x[:-2] - 2 * x[1:-1] + x[2:], x[-1:]])"
LAYERNORM = "(x - x.mean(axis=1, keepdims=True)) / sqrt(x.var(axis=1, keepdims=True) + eps)"
SOFTMAX = "exp(x) / exp(x).sum(axis=1, keepdims=True)"
PRODUCT = "a.reshape(m, k) @ b.reshape(k, m)"


def data(**init):
    return {"tensors.x.init": init}


def case(name, file, how, expect, changes=None):
    output = {"sum": "total", "product": "c"}.get(file, "y")
    changes = {"kernel.params.how": how, f"verify.expect.{output}": expect, **(changes or {})}
    return pytest.param(f"{file}.yaml", changes, id=name)


CANCELLING = data(mean=1000, stddev=1) | {"tensors.w.init": {"mean": -2700, "stddev": 1}}
POSITIVE = data(kind="uniform", min=0, max=1)
SQUARES = {"problem.squares": True}
F16, F64 = {"problem.dtype": "f16"}, {"problem.dtype": "f64"}

RIGHT = [
    case("saxpy", "map", 0, SAXPY),
    case("saxpy that cancels", "map", 0, SAXPY, CANCELLING),
    case("fast exp", "map", 5, "exp(x)", data(stddev=15)),
    case("fast sin", "map", 6, "sin(x)", data(stddev=20)),
    case("fast log", "map", 7, "log(abs(x))"),
    case("tanh from fast exp", "map", 8, "tanh(x)"),
    case("gelu with a long flat tail", "map", 9, GELU, data(stddev=5)),
    case("mostly masked", "map", 11, MASKED),
    case("floor", "map", 13, "floor(x)", data(kind="integers")),
    case("stencil on smooth data", "map", 15, LAPLACIAN, data(kind="sequential", delta=0.37)),
    *(
        case(f"{way} sum of {terms}", "sum", how, expect, changes)
        for how, way in enumerate(("naive", "atomic", "tree"))
        for terms, expect, changes in (
            ("signed terms", "x.sum()", {}),
            ("positive terms", "x.sum()", POSITIVE),
            ("squares", "(x * x).sum()", SQUARES),
        )
    ),
    case("naive sum of tenths", "sum", 0, "x.sum()", data(value=0.1) | {"problem.n": 10000}),
    case("naive sum of ones", "sum", 0, "x.sum()", data(value=1)),
    case("scan", "scan", 0, "cumsum(x)"),
    case("scan of positive terms", "scan", 0, "cumsum(x)", POSITIVE),
    case("layernorm", "rows", 0, LAYERNORM),
    case("layernorm far from zero", "rows", 0, LAYERNORM, data(mean=1000)),
    case("layernorm in one pass", "rows", 4, LAYERNORM, data(mean=1)),
    case("layernorm in f16", "rows", 0, LAYERNORM, F16),
    case("layernorm in f16, rounded on the way", "rows", 5, LAYERNORM, F16),
    case("softmax", "rows", 10, SOFTMAX),
    case("peaked softmax", "rows", 10, SOFTMAX, data(stddev=12)),
    case("softmax in f16", "rows", 12, SOFTMAX, F16),
    case("large angles in f16", "rows", 20, "sin(100 * x)", F16),
    case("matrix product", "product", 0, PRODUCT),
    case("matrix product in f64", "product", 0, PRODUCT, F64),
]

WRONG = [
    case("saxpy through half", "map", 1, SAXPY),
    case("saxpy that misses its last term", "map", 2, SAXPY),
    case("saxpy off by one", "map", 3, SAXPY),
    case("saxpy off by one, where it cancels", "map", 3, SAXPY, CANCELLING),
    case("saxpy with a wrong fifth digit", "map", 4, SAXPY),
    case("tanh gelu for erf gelu", "map", 10, GELU),
    case("wrong among masks", "map", 12, MASKED),
    case("floor wrong only at whole numbers", "map", 14, "floor(x)", data(kind="integers")),
    case("stencil one short", "map", 16, LAPLACIAN),
    case("sum without its last term", "sum", 3, "x.sum()"),
    case("sum without its first term", "sum", 4, "x.sum()"),
    case("squares without the last", "sum", 3, "(x * x).sum()", SQUARES),
    case("sum of ones without the last", "sum", 3, "x.sum()", data(value=1)),
    case("sum in half", "sum", 5, "x.sum()"),
    case("exclusive scan", "scan", 1, "cumsum(x)"),
    case("scan that skips a term", "scan", 2, "cumsum(x)"),
    case("layernorm without eps", "rows", 1, LAYERNORM, data(stddev=0.25)),
    case("layernorm in f16 without eps", "rows", 1, LAYERNORM, F16 | data(stddev=0.02)),
    case("layernorm with n - 1", "rows", 2, LAYERNORM),
    case("layernorm without the last term", "rows", 3, LAYERNORM),
    case("layernorm through half", "rows", 5, LAYERNORM),
    case("softmax without the last term", "rows", 11, SOFTMAX),
    case("softmax in f16 without the last term", "rows", 11, SOFTMAX, F16 | {"problem.cols": 200}),
    case("softmax through half", "rows", 12, SOFTMAX),
    case("large angles in f16, a little off", "rows", 21, "sin(100 * x)", F16),
    case("product without the last term", "product", 2, PRODUCT),
    case("f64 product through f32", "product", 3, PRODUCT, F64),
]


@pytest.mark.parametrize(("file", "changes"), RIGHT)
def test_a_right_kernel_passes(run, file, changes):
    outcome = run(file, changes)
    assert outcome.status == "passed", outcome.message


@pytest.mark.parametrize(("file", "changes"), WRONG)
def test_a_wrong_kernel_fails(run, file, changes):
    outcome = run(file, changes)
    assert outcome.status == "incorrect", outcome.message


@pytest.mark.parametrize(("error", "status"), [(0, "passed"), (1, "incorrect")])
def test_integers_are_exact_past_what_float64_holds(run, error, status):
    assert run("integers.yaml", {"problem.error": error}).status == status


def reference_kernel(entry, how, *args, **launch):
    return {"verify.kernel": {"entry": entry, "args": [how, *args], **launch}}


@pytest.mark.parametrize(
    "reference",
    [{"verify.expect.total": "x.sum()"}, reference_kernel("sum", 2, 0, "n", "x", "total", grid=1, block=32)],
)
@pytest.mark.parametrize("decimals", [3, 0], ids=["fractions", "whole numbers whose partial sums round"])
def test_a_sum_that_lands_near_zero_is_no_false_alarm(run, tmp_path, reference, decimals):
    values = np.random.default_rng(1).normal(scale=1e6, size=100000)
    np.save(tmp_path / "x.npy", np.round(values - values.mean()) / 10**decimals)
    outcome = run("sum.yaml", {"problem.n": values.size, **data(path=str(tmp_path / "x.npy")), **reference})
    assert outcome.status == "passed", outcome.message


@pytest.mark.parametrize("changes", [{}, data(value=1)])
@pytest.mark.parametrize(("how", "status"), [(0, "passed"), (1, "passed"), (3, "incorrect"), (5, "incorrect")])
def test_a_sum_is_judged_as_well_against_another_kernel(run, changes, how, status):
    reference = reference_kernel("sum", 2, 0, "n", "x", "total", grid=1, block=32)
    assert run("sum.yaml", {"kernel.params.how": how, **reference, **changes}).status == status


@pytest.mark.parametrize(("how", "status"), [(1, "passed"), (2, "incorrect")])
def test_a_reference_kernel_s_depth_is_found_though_no_shape_shows_it(run, how, status):
    reference = reference_kernel("product<T>", 0, "k", "a", "b", "c", grid="m", block="m")
    assert run("product.yaml", {"kernel.params.how": how, **reference}).status == status


@pytest.mark.parametrize("n", [300000, 1000000])
def test_a_reference_kernel_s_result_that_is_whole_only_by_rounding_is_not_held_exact(run, n):
    reference = reference_kernel("sum_exp", "false", "n", "x", "total", grid=1, block=1)
    tested = {"kernel.entry": "sum_exp", "kernel.block": 1, "kernel.args": ["true", "n", "x", "total"]}
    assert run("sum.yaml", {"problem.n": n, "verify.thorough": "none", **tested, **reference}).status == "passed"


def test_a_term_lost_from_a_sum_too_large_for_positive_data_is_caught(run):
    outcome = run("sum.yaml", {"problem.n": 2**22, "kernel.params.how": 3, "verify.expect.total": "x.sum()"})
    assert (outcome.status, "exact pass" in outcome.message) == ("incorrect", True)
