import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16

import kernelbed
from kernelbed import KernelbedError

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def saxpy(results_of):
    return kernelbed.load(results_of(None, "experiment=saxpy", "problem.n=1000", "kernel.params.BLOCK=64,128"))


@pytest.fixture(scope="module")
def twice(results_of):
    """Only one variant is allowed at each size, so the winners are known."""
    only = "sweep.constraints=['n % BLOCK == 0','(BLOCK == 32) == (n == 96) or n not in (96, 4096)']"
    sweep = ("problem.n=96,4096", "kernel.params.BLOCK=32,64", "kernel.params.T=float,double")
    return kernelbed.load(results_of("twice.yaml", *sweep, only))


def test_sizes_come_from_the_arrays(saxpy, on_device, whole):
    for n in (1000, 77, 77, 0):
        x, y = whole(n), whole(n)
        assert np.array_equal(on_device(saxpy, x=x, y=y.copy(), a=3), 3 * x + y)


def test_it_works_in_place_and_a_value_left_out_is_the_swept_one(saxpy, whole):
    x, y = whole(10), np.zeros(10, np.float32)
    assert saxpy(x=x, y=y) is y
    assert np.array_equal(y, 2.5 * x)


@pytest.mark.parametrize(("n", "block"), [(128, 32), (2048, 64), (8192, 64), (4096 + 32, 32)])
def test_it_takes_the_nearest_winner_whose_constraints_hold(twice, on_device, whole, n, block):
    x = whole(n)
    y, variant = on_device(twice, x=x)
    assert (variant.tolist(), y.tolist()) == ([block], (2 * x).tolist())


def test_the_type_chooses_among_the_winners(twice, whole):
    assert twice(x=whole(96, dtype=np.float64))[0].dtype == np.float64
    with pytest.raises(KernelbedError, match=r"^x: its type is float16"):
        twice(x=whole(96, dtype=np.float16))
    with pytest.raises(KernelbedError, match=r"^y: its shape is \(32,\), and the kernel takes \(96,\), with n = 96"):
        twice(x=whole(96, dtype=np.float64), y=whole(32, dtype=np.float64))


def test_a_size_that_breaks_every_constraint_is_refused(twice, whole):
    with pytest.raises(KernelbedError, match=r"^sweep.constraints: at n=100, .* `n % BLOCK == 0`"):
        twice(x=whole(100))


def test_the_objective_decides_the_winner_and_only_passed_cases_count(results_of, whole):
    sweep = ("problem.n=96", "kernel.params.BLOCK=16,32,64", "sweep.objective=-kernel.params.BLOCK")
    path = results_of("twice.yaml", *sweep)
    with kernelbed.open_results(path) as results:
        assert list(results.columns["status"]) == ["passed", "passed", "incorrect"]
    assert kernelbed.load(path)(x=whole(128))[1].tolist() == [32]


def test_verify_refuses_a_size_at_which_the_winner_is_wrong(results_of, whole):
    checked = kernelbed.load(results_of("twice.yaml"), verify=True)
    assert checked(x=whole(32))[1].tolist() == [32]
    with pytest.raises(KernelbedError, match=r"(?s)^verify: at n=33, case \w+ is incorrect: y"):
        checked(x=whole(33))


def test_a_case_that_had_no_thorough_checks_is_warned_of(results_of, whole):
    with pytest.warns(UserWarning, match="had no thorough checks") as warned:
        kernelbed.load(results_of("twice.yaml", "verify.thorough=none"))(x=whole(64))
    assert warned[0].filename == __file__


def test_a_file_with_no_passed_case_is_refused(tmp_path):
    kernelbed.run(HERE / "twice.yaml", ["verify=none", "timing=none", f"output.path={tmp_path}/r.h5"]).close()
    with pytest.raises(KernelbedError, match="no case in it passed"):
        kernelbed.load(tmp_path / "r.h5")


def test_the_file_alone_is_enough(tmp_path, whole):
    for name in ("twice.yaml", "kernels.cu"):
        shutil.copy(HERE / name, tmp_path / name)
    with kernelbed.run(tmp_path / "twice.yaml", ["timing=none", f"output.path={tmp_path}/r.h5"]) as results:
        (tmp_path / "kernels.cu").write_text("changed since")
        loaded = kernelbed.load(results)
    x = whole(64)
    assert np.array_equal(loaded(x=x)[0], 2 * x)


def test_constants_structs_pointer_arrays_and_filled_workspaces_follow_each_call(results_of, on_device, whole):
    gather = kernelbed.load(results_of("gather.yaml"))
    for n, scale in ((20, 3), (20, 3), (31, -2)):
        x, other, weights = whole(n + 4), whole(n), whole(4)
        y = on_device(gather, x=x, in_=other, weights=weights, scale=scale)
        assert np.array_equal(y, scale * x[4:] + other * np.resize(weights, n) + 1.5)


def test_a_size_behind_an_expression_or_a_stride_is_solved_for(results_of, whole):
    pairs = kernelbed.load(results_of("pairs.yaml"))
    x = whole(5, 40)[:, :14]
    assert np.array_equal(pairs(x=x), (x[:, ::2] + x[:, 1::2]).reshape(-1))
    with pytest.raises(KernelbedError, match=r"^ld: several values of it give x this size. Pass ld="):
        pairs(x=whole(5, 14))
    with pytest.raises(KernelbedError, match=r"^x: its shape is \(5, 7\)"):
        pairs(x=whole(5, 7), ld=1)


def test_a_swept_value_that_no_array_tells_must_be_given(results_of, whole):
    saxpy = kernelbed.load(results_of(None, "experiment=saxpy", "problem.n=10", "problem.a=1,2", "timing=none"))
    with pytest.raises(KernelbedError, match=r"^a: the sweep has several values of problem.a"):
        saxpy(x=whole(10), y=whole(10))


def read_only(array):
    array.flags.writeable = False
    return array


REFUSALS = {
    "x: its type is float64, and the kernel takes float32": lambda x, y: {"x": x.astype(float), "y": y},
    "y: its shape is": lambda x, y: {"x": x, "y": y[:8]},
    "x: its shape is": lambda x, y: {"x": x.reshape(2, -1), "y": y},
    "x: its strides are": lambda x, y: {"x": x[::2], "y": y[:8]},
    "x: its alignment is 4 bytes": lambda x, y: {"x": x[1:], "y": y[:-1]},
    "y: it is on the device meta": lambda x, y: {"x": torch.from_numpy(x), "y": torch.empty(16, device="meta")},
    "y: it is read-only": lambda x, y: {"x": x, "y": read_only(y)},
    "y: it overlaps x": lambda x, y: {"x": x[:8], "y": x[4:12]},
    "y: this is missing": lambda x, y: {"x": x},
    "x: this is a list": lambda x, y: {"x": x.tolist(), "y": y},
    "a: this is a problem value": lambda x, y: {"x": x, "y": y, "a": x},
    "a: no case passed with 'n'": lambda x, y: {"x": x, "y": y, "a": "n"},
    "X: the experiment has no such .* Did you mean x": lambda x, y: {"X": x, "y": y},
    "x: its shape is .* with n = 99": lambda x, y: {"x": x, "y": y, "n": 99},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_wrong_argument_is_refused_by_name(saxpy, whole, message):
    with pytest.raises(KernelbedError, match=f"^{message}"):
        saxpy(**REFUSALS[message](whole(16), whole(16)))


class OnlyDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_any_dlpack_array_will_do(saxpy, twice, device_kind):
    x, y = (torch.arange(n, 96.0 + n, device="cpu" if device_kind == "host" else "cuda") for n in (0, 1))
    expected = 2 * x[4:] + y[4:]
    saxpy(x=OnlyDLPack(x[4:]), y=OnlyDLPack(y[4:]), a=2)
    assert torch.equal(y[4:], expected)
    with pytest.raises(KernelbedError, match=r"^x: its type is bfloat16"):
        saxpy(x=OnlyDLPack(x.bfloat16()), y=OnlyDLPack(y))
    with pytest.raises(KernelbedError, match=r"^y: kernelbed cannot make this array"):
        twice(x=OnlyDLPack(x))


def test_threads_may_call_it_at_once(saxpy):
    x = np.ones(500, np.float32)
    with ThreadPoolExecutor(4) as threads:
        sums = threads.map(lambda start: saxpy(x=x, y=np.full(500, start, np.float32), a=1).sum(), range(40))
    assert list(sums) == [500 * (start + 1) for start in range(40)]


def test_a_built_in_needs_no_input_that_it_never_reads(results_of, on_device, whole):
    small = (*(f"problem.{side}=64" for side in "mnk"), "timing=none", "tensors.C.dtype=f32")
    gemm = kernelbed.load(results_of(None, "kernel=gemm_simt", *small))
    a, b = whole(2, 30, 16, dtype=bfloat16), whole(2, 24, 16, dtype=bfloat16).swapaxes(1, 2)
    expected = a.astype(np.float32) @ b.astype(np.float32)
    assert np.array_equal(on_device(gemm, A=a, B=b), expected)
    assert np.array_equal(on_device(gemm, A=a[0], B=b[0]), expected[0])
    with pytest.raises(KernelbedError, match=r"^C: this is missing"):
        gemm(A=a, B=b, beta=1)


@pytest.mark.parametrize("function", ["in_place", "returning"])
def test_a_python_kernel_gets_the_callers_arrays(tmp_path, whole, function):
    (tmp_path / "f.py").write_text("def in_place(x, y, a): y[:] = a * x\ndef returning(x, a): return a * x\n")
    (tmp_path / "f.yaml").write_text(
        "problem: {n: 8, a: 2}\n"
        "tensors: {x: {dtype: f32, extent: [n]}, y: {dtype: f32, extent: [n], role: output}}\n"
        f"kernel: {{python: 'f.py:{function}'}}\n"
        "verify: {expect: {y: a * x}}\n"
    )
    with kernelbed.run(tmp_path / "f.yaml", ["device=host", "timing=none", f"output.path={tmp_path}/r.h5"]) as results:
        scale, x, y = kernelbed.load(results), whole(5), whole(5)
    assert np.array_equal(scale(x=x, a=3), 3 * x)
    assert scale(x=x, y=y, a=4) is y
    assert np.array_equal(y, 4 * x)
    with pytest.raises(KernelbedError, match=r"^x: it is a torch array"):
        scale(x=torch.ones(3))


@pytest.mark.gpu
def test_a_graph_captures_it_on_the_callers_stream(results_of):
    gather = kernelbed.load(results_of("gather.yaml"))
    arrays = {name: torch.ones(size, device="cuda") for name, size in (("x", 24), ("in_", 20), ("weights", 4))}
    gather(**arrays)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = gather(**arrays)
    for weight in (2, 5):
        arrays["weights"].fill_(weight)
        graph.replay()
        assert y.tolist() == [4.5 + weight] * 20
