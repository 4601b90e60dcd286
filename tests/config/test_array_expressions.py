import math
from pathlib import Path

import numpy as np
import pytest

from pipeline.config.array_expressions import array_names_in, evaluate_array
from pipeline.config.array_functions import ARRAY_FUNCTIONS
from pipeline.config.expressions import FUNCTIONS
from pipeline.errors import ConfigError

x = np.arange(12.0).reshape(3, 4) - 5
v = np.array([1.0, -2.0, 3.0, 0.5])
i = np.array([2, 0, 2])
NAMES = {"x": x, "v": v, "i": i, "n": 4, "in": v, "big": np.broadcast_to(1.0, 2**20)}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("np.exp(v) - exp(v)", np.zeros(4)),
        ("x.sum(axis=1)", [-14, 2, 18]),
        ("sum(x, 0)", [-3, 0, 3, 6]),
        ("x.T[1:, ::-1]", [[4, 0, -4], [5, 1, -3], [6, 2, -2]]),
        ("x @ v", [-7, 3, 13]),
        ("einsum('ij,j->i', x, v)", [-7, 3, 13]),
        ("max(v, 0)", [1, 0, 3, 0.5]),
        ("np.max(x, 0)", [3, 4, 5, 6]),
        ("max(v)", 3),
        ("v * (1 / n) + ceil_div(n, 3)", [2.25, 1.5, 2.75, 2.125]),
        ("where((v > 0) & (v < 2), v, -inf)", [1, -math.inf, -math.inf, 0.5]),
        ("v[i]", [3, 1, 3]),
        ("x[i, i]", [5, -5, 5]),
        ("v[v > 0]", [1, 3, 0.5]),
        ("(v[:, None] * v[np.newaxis, :])[..., 1]", [-2, 4, -6, -1]),
        ("x.reshape(n, 3).transpose(1, 0)[0]", [-5, -2, 1, 4]),
        ("x.sum(axis=-1) / x.shape[1]", [-3.5, 0.5, 4.5]),
        ("bincount(i, minlength=n)", [1, 0, 2, 0]),
        ("concatenate([[0], cumsum(v)[:-1]])", [0, 1, -1, 2]),
        ("pad(i, 1, mode='edge')", [2, 2, 0, 2, 2]),
        ("convolve(v, ones(2), 'valid')", [-1, 1, 3.5]),
        ("repeat(arange(3), i)", [0, 0, 2, 2]),
        ("(i + 2049).astype(np.float16)", [2052, 2048, 2052]),
        ("(i + 255).astype('uint8')", [1, 255, 1]),
        ("np.linalg.norm(v[:2] * [3, 2])", 5),
        ("erf(in)[0]", math.erf(1)),
        ("log(v - v)[0]", -math.inf),
    ],
)
def test_an_expression_has_numpy_s_value(text, value):
    np.testing.assert_array_equal(evaluate_array(text, NAMES, "key"), value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("relu(v)", [1, 0, 3, 0.5]),
        ("silu(v[:2])", [0.7310585786, -0.2384058440]),
        ("gelu(v[:2] * [1, 5])", [0.8413447461, -7.6198530242e-23]),
        ("gelu_tanh(v[:2])", [0.8411919906, -0.0454023059]),
        ("softmax(log(array([[1, 3], [4, 4]])) + 1000)", [[0.25, 0.75], [0.5, 0.5]]),
        ("softmax(log(array([[1, 0], [4, 4]])), axis=0)", [[0.2, 0], [0.8, 1]]),
        ("logsumexp(log(array([[1, 3], [0, 0]])) + 1000)", [1000 + math.log(4), -math.inf]),
        ("logsumexp(zeros((3, 1)), axis=0, keepdims=true)", [[math.log(3)]]),
    ],
)
def test_the_functions_of_neural_networks_hold_far_from_zero(text, value):
    np.testing.assert_allclose(evaluate_array(text, NAMES, "key"), value, rtol=1e-8)


def test_the_manual_lists_every_function():
    manual = (Path(__file__).parents[2] / "docs" / "your-kernel.md").read_text()
    assert [name for name in (*FUNCTIONS, *ARRAY_FUNCTIONS) if f"`{name}`" not in manual] == []


def test_the_names_read_leave_out_modules_and_functions():
    assert array_names_in("np.exp(x).sum(axis=n) * np.pi + abs(v.T)", "key") == {"x", "n", "v"}


@pytest.mark.parametrize(
    "text",
    [
        "big[:, None] * big",
        "big[:, None] < big",
        "maximum(big[:, None], big)",
        "outer(big, big)",
        "big[:, None] @ big[None]",
        "broadcast_to(1.0, (8192, 8192)) @ broadcast_to(1.0, (8192, 8192))",
        "einsum('i,j->', big, big)",
        "convolve(big, big)",
        "big[None][zeros(2**20, dtype=int)]",
        "x[zeros(2**20, dtype=int)[:, None], zeros(2**20, dtype=int)]",
        "take(big[None], zeros(2**20, dtype=int), axis=0)",
        "zeros((10**6, 10**6))",
        "arange(0, 1, 1e-12)",
        "eye(10**6)",
        "diag(big)",
        "tril(big)",
        "tile(big, 10**6)",
        "repeat(big, 10**6)",
        "pad(x, 10**6)",
        "bincount(i * 10**12)",
        f"concatenate([{'big, ' * 150}])",
        "x * 9 ** 9 ** 9",
    ],
)
def test_a_huge_result_is_refused_before_it_is_made(text):
    with pytest.raises(ConfigError, match="limit of"):
        evaluate_array(text, NAMES, "key")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("np.load('a.npy')", "not a listed function"),
        ("x.tofile('a')", "not a listed function"),
        ("np.random.rand(3)", "not a listed function"),
        ("np.lib", "not a listed attribute"),
        ("x.ctypes", "not a listed attribute"),
        ("x.base", "not a listed attribute"),
        ("x.__class__", "not allowed"),
        ("exp(x, out=x)", "not a listed keyword"),
        ("exp(x, x)", "cannot take"),
        ("x.astype('object')", "not a listed type"),
        ("x.sum(0, 'object')", "not a number"),
        ("x.summ()", "Did you mean sum?"),
        ("x + i", "could not be broadcast|shape mismatch"),
        ("x[7]", "out of bounds"),
        ("x if x > 0 else 0", "ambiguous"),
    ],
)
def test_what_is_unlisted_or_wrong_is_refused_by_name(text, message):
    with pytest.raises(ConfigError, match=f"^key: .*({message})"):
        evaluate_array(text, NAMES, "key")
