"""An array worked on in pieces gives what NumPy gives on the whole, or says that it cannot."""

from contextlib import suppress

import numpy as np
import pytest

from pipeline.config.array_expressions import evaluate_array
from pipeline.verify.lazy import Lazy, as_lazy
from pipeline.verify.pieces import CannotSplit

pytestmark = pytest.mark.usefixtures("small_is_large")

RANDOM = np.random.default_rng(0)
SHAPES = {"x": (90, 90), "v": (9000,), "q": (30, 12, 8), "k": (30, 12, 8), "w": (90,), "m": (90, 7), "tall": (3000, 3)}
SHAPES |= {"b": (2, 3, 50, 16), "c": (2, 1, 50, 16), "one": (1, 70, 40), "table": (50, 16), "g": (3, 1, 1)}
TENSORS = {name: RANDOM.normal(size=shape) for name, shape in SHAPES.items()}
TENSORS |= {"labels": RANDOM.integers(90, size=90), "ids": RANDOM.integers(50, size=9000)}


def lazily():
    return {name: as_lazy(values) if values.size > 2000 else values for name, values in TENSORS.items()}


def assert_same(result, expected):
    values = result.recipe.values() if isinstance(result, Lazy) else np.asarray(result)
    assert (np.shape(result), values.shape, values.dtype) == (np.shape(expected), np.shape(expected), expected.dtype)
    np.testing.assert_allclose(values, expected, rtol=0, atol=1e-11 * np.abs(expected * 1.0).max(initial=1))


@pytest.mark.parametrize(
    "text",
    [
        *("x * w", "x * w[:, None]", "x * x.sum(axis=1)", "x - x[0]", "x - x[-1:]", "x / x.shape[0] + x.size"),
        *("x * rsqrt(mean(x * x, axis=1, keepdims=True) + 1e-6) * w", "softmax(x)", "softmax(x, axis=0)"),
        *("logsumexp(x) - x[arange(90), labels]", "gelu(x) + erf(x) + gelu_tanh(x)", "clip(x, -w * w, 1)"),
        *("v + arange(9000)", "v[2:] - 2 * v[1:-1] + v[:-2]", "v[1::3]", "v[..., 5:]", "x[..., ::-2]", "x[:, labels]"),
        *("v.reshape(-1, 4).max(axis=1)", "x.reshape(-1)[7:]", "q.reshape(36, 80).reshape(20, -1)", "x.ravel()"),
        *("v.sum()", "x.mean()", "x.var(axis=0, ddof=1)", "q.std(axis=(0, 2), keepdims=True)", "x.min(0)", "norm(v)"),
        *("v @ v", "x @ w", "x @ m", "softmax(q @ k.mT + log(tri(12))) @ k", "tril(q @ k.mT)", "m[:5, :3] @ tall[:3]"),
        *("einsum('bij,bkj->bik', q, k)", "einsum('ij,j->i', x, w)", "q.transpose(0, 2, 1)", "moveaxis(q, 1, -1)"),
        *("cumsum(v)", "cumsum(x)", "cumsum(tall, axis=0)", "cumsum(ids > 9)", "cumsum(x, axis=1)", "sort(x)"),
        *("bincount(ids, minlength=64)", "(ids * 7 & 15).astype(int8)", "count_nonzero(v > 0)", "ids.mean()"),
        *("concatenate([x[:, 45:], -x[:, :45], m], axis=1)", "stack([v, -v], axis=-1)", "expand_dims(x, -1)"),
        *("take_along_axis(x, argsort(x)[:, :3], axis=1)", "where(x > 0, x, w)", "roll(x, 3, axis=1)", "argmax(x, 1)"),
        *("b * table + g - c + c[:1]", "b - b.mean(-1)[..., None]", "softmax(b @ c.mT) @ c", "b @ table.T", "b.sum()"),
        *("b.reshape(-1, 16).sum(1)", "b.reshape(2, 150, 4, 4).max(2)", "b.sum(axis=(0, 1))", "b.sum(axis=0)", "b[1]"),
        *("softmax(one) * w[:40]", "softmax(one, axis=1)", "one[:, 1:] - one[:, :-1]", "table.T @ b", "b.ravel()[5:]"),
        *("stack([b[..., ::2] * table[:, :8], b[..., 1::2]], axis=-1).reshape(b.shape)", "b.swapaxes(1, 2)", "tril(b)"),
        *("(x + 1j * x).conj().imag", "x[1:-1, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2]", "repeat(x, 2, axis=1)"),
        *("(v > 0) @ (v > 1)", "dot(ids.astype(int8), ids.astype(int8))"),
    ],
)
def test_an_expression_in_pieces_is_the_expression_on_the_whole(text):
    assert_same(evaluate_array(text, lazily(), "key"), evaluate_array(text, TENSORS, "key"))


@pytest.mark.parametrize(
    "text",
    [
        *("sort(v)", "v[::-1]", "roll(x, 1, axis=0)", "roll(x, 1)", "x @ x", "w @ x", "tril(x)", "diff(v)", "v[ids]"),
        *("x[labels]", "argmax(v)", "median(x, axis=0)", "einsum('ij,ik->jk', x, x)", "stack([v, v])", "(x + 1).T"),
        *("concatenate([x, x])", "x[x > 0]", "q[:, labels[:4] % 12, None, labels[:4] % 8]", "flip(x)", "cumprod(v)"),
        *("x.astype(float16).sum(axis=0)", "cumsum(v.astype(float32))"),
    ],
)
def test_a_step_that_mixes_the_rows_is_declined(text):
    with pytest.raises(CannotSplit):
        evaluate_array(text, lazily(), "key")


def in_place(x, w, **_):
    x -= x.max(axis=1, keepdims=True)
    np.exp(x, out=x)
    return x / len(x)


def by_halves_of_a_batch(b, table, **_):
    out = np.zeros_like(b)
    out[..., :8], out[..., 8:] = b[..., 8:], table[:, :8]
    out[:, :, 3] = b[:1, :, 0]
    return out


def by_halves(x, w, **_):
    out = np.empty_like(x)
    out[:, :45], out[:, 45:] = x[:, 45:] * 2, w[:45]
    out[out < 0] = 0
    return out


def with_a_scratch_array(x, w, **_):
    first = x * w
    w += 1
    return first + x * w


def through_a_view(x, **_):
    half = x[:, :45]
    half += 1
    return x


def under_a_view(x, **_):
    same = x.astype(float, copy=False)
    x *= 2
    return same


def through_a_reshape(x, **_):
    flat = x.reshape(-1)
    flat += 1
    return x


def into_an_argument(x, **_):
    np.clip(x, 0, 1, x)
    return x


def without_a_copy(x, **_):
    y = np.where(x > 0, x, np.nan)
    np.nan_to_num(y, copy=False)
    return y


def catches_everything(v, **_):
    try:
        return np.sort(v)
    except Exception:
        return v


def copies(tensors):
    return {name: values.copy() for name, values in tensors.items()}


@pytest.mark.parametrize("function", [in_place, by_halves, by_halves_of_a_batch, with_a_scratch_array])
def test_a_function_may_change_its_arrays_in_place(function):
    assert_same(function(**copies(lazily())), function(**copies(TENSORS)))


@pytest.mark.parametrize(
    "function", [through_a_view, under_a_view, through_a_reshape, into_an_argument, without_a_copy, catches_everything]
)
def test_a_function_that_pieces_would_change_is_declined(function):
    with pytest.raises(CannotSplit):
        function(**copies(lazily()))


def test_a_short_first_axis_does_not_make_the_pieces_large():
    recipe = evaluate_array("softmax(b * table)", lazily(), "key").recipe
    assert max(recipe.pieces(np.size, recipe.boxes())) <= 700


def random_step(random, x):
    axis, length = int(random.integers(x.ndim)), x.shape[-1]
    index = [slice(None), slice(1, None), slice(None, -1), slice(None, None, 2), slice(None, None, -1), -1, None, ...]
    picks = tuple(index[at] for at in random.integers(len(index), size=random.integers(1, x.ndim + 1)))
    spread = random.normal(size=[size if random.random() < 0.5 else 1 for size in x.shape[axis:]])
    order, matrix = tuple(random.permutation(x.ndim).tolist()), random.normal(size=(length, length % 7 + 9))
    steps = [
        lambda x: x[picks],
        lambda x: x * spread,
        lambda x: x - x.mean(axis, keepdims=True),
        lambda x: x.max(axis),
        lambda x: np.cumsum(x, axis),
        lambda x: x.transpose(order),
        lambda x: x.reshape(*x.shape[:axis], -1),
        lambda x: x.reshape(-1, *x.shape[axis + 1 :]),
        lambda x: np.stack([x, -x], axis + 1),
        lambda x: np.concatenate([x, x * x], axis),
        lambda x: x @ matrix,
        lambda x: x + x[*[slice(None)] * axis, :1],
    ]
    return steps[random.integers(len(steps))]


def test_random_steps_give_numpy_s_result_or_are_declined():
    agreed = 0
    for random in map(np.random.default_rng, range(300)):
        whole = random.normal(size=[(2, 3, 40, 30), (1, 90, 60), (400, 3, 5), (6000,)][random.integers(4)])
        lazy = as_lazy(whole)
        with suppress(CannotSplit, IndexError):
            for _ in range(4):
                if whole.ndim and whole.size:
                    step = random_step(random, whole)
                    whole, lazy = step(whole), step(lazy)
            assert_same(lazy, whole)
            agreed += 1
    assert agreed > 100
