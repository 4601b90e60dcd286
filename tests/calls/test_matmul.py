import runpy
from dataclasses import replace

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16, float8_e4m3fn

import kernelbed
from kernelbed._matmul import MATMUL
from pipeline.calls.arrays import describe_all
from pipeline.calls.site import facts_of
from pipeline.resources import KERNELS


def wide(array):
    return array.astype(np.float64)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [(np.float32, np.float32), (bfloat16, bfloat16), (np.int8, np.int32), (float8_e4m3fn, bfloat16)],
)
def test_the_product_has_the_usual_type(on_device, whole, dtype, result):
    a, b = whole(37, 48, dtype=dtype), whole(21, 48, dtype=dtype).T
    d = on_device(kernelbed.matmul, a, b)
    assert d.dtype == result
    assert np.array_equal(wide(d), wide(a) @ wide(b))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((8,), (8, 5)),
        ((1, 1), (1, 1)),
        ((2, 3, 4, 8), (8, 5)),
        ((3, 4, 8), (3, 8, 5)),
        ((4, 8), (3, 8, 5)),
        ((1, 4, 8), (1, 8, 5)),
        ((0, 8), (8, 5)),
        ((0, 4, 8), (0, 8, 5)),
        ((4, 0), (0, 5)),
    ],
)
def test_shapes_are_numpys(on_device, whole, a, b):
    a, b = whole(*a), whole(*b)
    d = on_device(kernelbed.matmul, a, b)
    assert d.shape == (a @ b).shape
    assert np.array_equal(d, a @ b)


def test_slices_and_broadcasts_are_read_where_they_lie(whole):
    a, b, c = whole(20, 40)[::2, 8:24], whole(16, 30)[:, ::3], np.broadcast_to(whole(10), (10, 10))
    assert np.array_equal(kernelbed.matmul(a, b, c=c, alpha=2, beta=-3), 2 * a @ b - 3 * c)
    assert np.array_equal(kernelbed.matmul(a, a.T), a @ a.T)


def test_a_warm_call_uses_its_own_arrays(on_device, whole):
    for _ in range(3):
        a, b, c = whole(9, 16), whole(16, 7), whole(9, 7)
        assert np.array_equal(on_device(kernelbed.matmul, a, b, c=c), a @ b + c)


def test_a_gated_layer_with_a_bias(on_device, whole):
    a, b, bias = whole(2, 5, 16), whole(16, 32), whole(32)
    gate, value = np.split(wide(a @ b + bias), 2, axis=-1)
    d = on_device(kernelbed.matmul, a, b, bias=bias, activation="silu", gated=True)
    np.testing.assert_allclose(d, gate / (1 + np.exp(-gate)) * value, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("of_a", "of_b"), [((), ()), ((6, 1), (1, 130)), ((6, 2), (2, 2))])
def test_the_shapes_of_scales_say_what_they_cover(on_device, whole, of_a, of_b):
    a, b = whole(6, 256, dtype=float8_e4m3fn), whole(130, 256, dtype=float8_e4m3fn).T
    a_scale, b_scale = (np.array(2 ** whole(*shape), np.float32) for shape in (of_a, of_b))
    blocks = of_a == (6, 2)
    over_a = a_scale.repeat(128, 1) if blocks else a_scale
    over_b = b_scale.repeat(128, 0).repeat(128, 1)[:, :130] if blocks else b_scale
    d = on_device(kernelbed.matmul, a, b, a_scale=a_scale, b_scale=b_scale, dtype="f32")
    assert np.array_equal(d, (wide(a) * over_a) @ (wide(b) * over_b))


def test_each_group_of_rows_has_its_own_matrix(on_device, whole):
    a, b, bias, ends = whole(11, 16), whole(3, 16, 8), whole(3, 8), np.array([4, 4, 11], np.int32)
    d = on_device(kernelbed.matmul, a, b, bias=bias, offsets=ends)
    assert np.array_equal(d, np.concatenate([a[:4] @ b[0] + bias[0], a[4:] @ b[2] + bias[2]]))


@pytest.mark.parametrize(("m", "k"), [(1, 64), (70, 131), (20, 4096)])
def test_the_hopper_kernel_that_a_gpu_would_get_is_right_on_the_host(whole, m, k):
    """Its tensor maps and workspaces follow the arrays from call to call."""
    facts = facts_of(None)
    as_gpu = replace(facts, kind="cuda")
    call = None
    for _ in range(2):
        a, b = whole(m, k, dtype=bfloat16), whole(24, k, dtype=bfloat16).T
        library, described = describe_all({"a": a, "b": b})
        planned = MATMUL.planned(described, as_gpu, (0.5, 1, "none", False, "f32", False, False))
        assert planned.subject.params["any_m"]
        call = call or planned.prepare(facts, library, [a, b])
        assert np.array_equal(call([a, b])[-1], 0.5 * wide(a) @ wide(b))


REFUSALS = {
    "b: its type is float64": lambda a, b: (a, b.astype(np.float64), {}),
    "a: its type is >f4": lambda a, b: (a.astype(">f4"), b, {}),
    "b: its shape is": lambda a, b: (a, b[:-1], {}),
    "b: this is a list": lambda a, b: (a, b.tolist(), {}),
    "b: this is a NoneType": lambda a, b: (a, None, {}),
    "b: it is a torch array": lambda a, b: (a, torch.from_numpy(b), {}),
    "a: its strides": lambda a, b: (a[::-1], b, {}),
    "a: with the strides": lambda a, b: (a.reshape(2, 4, 8)[:, :3], b, {}),
    "a: its alignment is 4 bytes": lambda a, b: (a.reshape(-1)[1:57].reshape(7, 8), b, {}),
    "c: its shape is": lambda a, b: (a, b, {"c": a}),
    "bias: bias has extent": lambda a, b: (a, b, {"bias": a[0]}),
    "activation: there is no gelu_tan. Did you mean gelu_tanh": lambda a, b: (a, b, {"activation": "gelu_tan"}),
    "alpha: this is a str": lambda a, b: (a, b, {"alpha": "2"}),
    "alpha: this is a ndarray": lambda a, b: (a, b, {"alpha": a}),
    "dtype: 'f17' is not an element type": lambda a, b: (a, b, {"dtype": "f17"}),
    "offsets: offsets must be a packed vector of s32": lambda a, b: (a, b[None], {"offsets": np.array([8])}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_wrong_argument_is_refused_by_name(whole, message):
    a, b, options = REFUSALS[message](whole(8, 8), whole(8, 4))
    with pytest.raises(kernelbed.KernelbedError, match=f"^{message}"):
        kernelbed.matmul(a, b, **options)


def test_torch_compile_traces_it_whole_for_any_m():
    def layer(x, weight):
        return kernelbed.matmul(x, weight.T, activation="relu", gated=True, dtype="f32") + 1

    compiled, weight = (
        torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True),
        torch.randn(12, 16).round(),
    )
    for x in (torch.randn(rows, 16).round() for rows in (5, 9)):
        gate, value = (x @ weight.T).chunk(2, 1)
        assert torch.equal(compiled(x, weight), gate.relu() * value + 1)


def test_a_gradient_is_refused_and_not_dropped():
    weight = torch.ones(8, 8, requires_grad=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        kernelbed.matmul(torch.ones(4, 8), weight).sum().backward()
    with torch.no_grad():
        assert torch.equal(kernelbed.matmul(torch.ones(4, 8), weight), torch.full((4, 8), 8.0))


@pytest.mark.gpu
@pytest.mark.parametrize("k", [256, 65536])
def test_a_graph_captures_it_on_the_callers_stream(k):
    a, b = (torch.randint(-1, 2, shape, device="cuda").bfloat16() for shape in ((33, k), (64, k)))
    kernelbed.matmul(a, b.T, dtype="f32")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        d = kernelbed.matmul(a, b.T, dtype="f32")
    for _ in range(2):
        a.copy_(torch.randint_like(a, -1, 2))
        graph.replay()
        assert torch.equal(d.double(), a.double() @ b.double().T)


def test_the_mlp_example_matches_eager_pytorch_and_its_check_can_fail(capsys):
    example = runpy.run_path(str(KERNELS / "examples" / "llama_mlp.py"), run_name="__main__")
    assert capsys.readouterr().out.count("of the allowance") == 3
    block, x = example["block"], example["x"]
    with torch.inference_mode():
        with_gelu = kernelbed.matmul(x, block.gate_up.weight.T, activation="gelu", gated=True)
        assert block.allowance_used(x, block.down(with_gelu)) > 2
