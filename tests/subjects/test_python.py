"""A Python function as the kernel."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pipeline.cli.main import main
from pipeline.errors import ConfigError, Status
from pipeline.subjects.python.arrays import arrays_of
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.transfer import download, upload

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "function", ["in_place", "returns", "returns_by_name", "returns_what_it_wrote", "returns_a_handle"]
)
def test_a_right_function_passes_and_is_timed(run, arrays, function):
    outcome = run(function, arrays, {"tensors.y.layout": "column_major", "tensors.x.stride": 16})
    assert outcome.status == Status.PASSED
    assert outcome.message == f"the sanitizer could not check it: {function} is not CUDA source"
    assert not [warning for warning in outcome.warnings if "throttled" not in warning]
    assert len(outcome.samples["samples_ms"]) == 4


@pytest.mark.parametrize(
    ("function", "settings", "words"),
    [
        ("in_place", {"kernel.params.factor": 3}, "y[0, 0]: expected"),
        ("returns", {"kernel.params.factor": 3}, "y[0, 0]: expected"),
        ("skips_a_row", {}, "never written"),
        ("doubles_its_input", {}, "x: this input was overwritten"),
        ("remembers_its_answer", {}, "y[0, 0]: expected"),
    ],
)
def test_a_wrong_function_is_incorrect(run, arrays, function, settings, words):
    outcome = run(function, arrays, settings)
    assert outcome.status == Status.INCORRECT
    assert words in outcome.message
    assert "time_ms" not in outcome.metrics
    assert run("in_place", arrays).status == Status.PASSED, "it spoilt what the worker keeps"


def test_a_tensor_changed_in_place_is_restored_after_the_first_call(run, arrays):
    assert run("adds_to_y", arrays, {"tensors.y.role": "inout", "verify.expect.y": "x + y"}).status == Status.PASSED


def test_several_outputs_are_returned_in_order(run, arrays):
    settings = {"tensors.z": {"dtype": "f32", "extent": ["rows"], "role": "output"}, "verify.expect.z": "x.sum(axis=1)"}
    assert run("both", arrays, settings).status == Status.PASSED
    with pytest.raises(ConfigError, match="returned 1 for the 2 outputs"):
        run("returns", arrays, settings)


def test_a_number_is_returned_for_one_element(run, arrays):
    assert run("total", arrays, {"tensors.y.extent": [1], "verify.expect.y": "x.sum()"}).status == Status.PASSED


@pytest.mark.parametrize("name", ["bool", "u16", "e4m3", "e8m0", "bf16", "cf32", "e2m1"])
def test_an_output_of_any_type_may_be_returned(run, arrays, name):
    if arrays == "cupy" and name in ("e4m3", "e8m0"):
        pytest.skip("CuPy cannot copy 8-bit floats")
    layout = "row_major" if name == "e2m1" else "column_major"
    outcome = run("clones", arrays, {"problem.T": name, "verify.expect.y": "x", "tensors.y.layout": layout})
    assert outcome.status == Status.PASSED, outcome.message


def test_a_returned_view_of_an_input_is_copied_and_left_alone(run, arrays):
    assert run("copies", arrays, {"verify.expect.y": "x"}).status == Status.PASSED


def test_an_empty_problem_passes(run, arrays):
    assert run("returns", arrays, {"problem.rows": 0}).status == Status.PASSED


@pytest.mark.parametrize("dtype", [each for each in DTYPES.values() if each.bits >= 8], ids=str)
def test_a_view_has_the_tensor_s_memory_type_and_strides(device, arrays, new_tensor, dtype):
    ref = new_tensor("x", dtype, (2, 3), "column_major", 4, batch=2, batch_stride=16)
    library = arrays_of(arrays, device.facts, "key")
    view = library.view(ref)
    in_bytes = 1 if arrays == "torch" else dtype.bits // 8
    assert library.placement(view) == (ref.pointer, (2, 2, 3), (16 * in_bytes, in_bytes, 4 * in_bytes))
    assert str(view.dtype).removeprefix("torch.") == dtype.numpy.name


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (TensorSpec.create("x", "u4", (2, 4)), [[0x10, 0x32], [0x54, 0x76]]),
        (TensorSpec.create("x", "u4", (2, 4), "column_major"), [[0x40, 0x51, 0x62, 0x73]]),
        (TensorSpec.create("x", "u4", (2, 3)), [0x10, 0x32, 0x54]),
        (TensorSpec.create("x", "u8", (4, 2), "row_major_interleaved_2"), [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]),
    ],
)
def test_packed_types_are_bytes_and_an_interleaved_axis_is_two(device, arrays, new_tensor, spec, expected):
    upload(device, ref := new_tensor(spec), np.arange(spec.size).reshape(spec.shape))
    view = arrays_of(arrays, device.facts, "key").view(ref)
    assert view.tolist() == expected
    view[...] = 0
    assert not download(device, ref).any()


def test_an_exception_shows_the_user_s_frames_and_none_of_ours(run, arrays):
    outcome = run("raises", arrays, {"kernel.params.factor": 3})
    assert outcome.status == Status.RUNTIME_ERROR
    assert outcome.message.startswith("kernel.python: functions.py, line ")
    assert [line.rpartition(" in ")[2] for line in outcome.message.splitlines() if "File" in line] == [
        "raises",
        "_inner",
    ]


@pytest.mark.parametrize(
    ("function", "status"), [("exits", Status.RUNTIME_ERROR), ("imports_the_missing", Status.NOT_SUPPORTED)]
)
def test_what_is_raised_decides_the_status(run, usual_arrays, function, status):
    assert run(function, usual_arrays).status == status


def test_a_function_for_torch_that_gets_numpy_is_pointed_to_the_key(run_on, host, write):
    function = f"{write('def f(x): return x.mul(2)', 'for_torch.py')}:f"
    outcome = run_on(host, f"kernel.python='{function}'", "kernel.arrays=numpy", file=HERE / "twice.yaml")
    assert (outcome.status, outcome.message.endswith("say so in kernel.arrays.")) == (Status.RUNTIME_ERROR, True)


def test_a_file_that_does_not_parse_is_a_compile_error(run, usual_arrays, write):
    outcome = run(f"{write('def f(:', 'broken.py')}:f", usual_arrays)
    assert (outcome.status, "broken.py, line 1" in outcome.message) == (Status.COMPILE_ERROR, True)


def test_a_library_that_cannot_reach_the_device_is_not_supported(run, device):
    outcome = run("in_place", "numpy" if device.facts.is_gpu else "cupy")
    assert (outcome.status, outcome.message[:14]) == (Status.NOT_SUPPORTED, "kernel.arrays:")


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        ("returns_a_row", {}, r"the shape \(12,\) for y, whose shape is \(5, 12\)"),
        ("returns_a_stranger", {}, "returned `z`, which is not an output"),
        ("asks_for_a_stranger", {}, "Did you mean factor?"),
        ("in_plaec", {}, "Did you mean in_place?"),
        ("in_place", {"kernel.grid": 4}, "kernel.grid: this is for CUDA"),
        ("nowhere.py:f", {}, "kernel.python: there is no file"),
    ],
)
def test_a_mistake_in_naming_is_refused_with_its_key(run, usual_arrays, function, settings, message):
    with pytest.raises(ConfigError, match=message):
        run(function, usual_arrays, settings)


def test_params_are_swept_and_an_exception_costs_one_case(sweep, device, usual_arrays):
    settings = {"kernel.python": "functions.py:raises", "kernel.arrays": usual_arrays, "device.kind": device.facts.kind}
    rows = sweep(settings, "kernel.params.factor=3,2,1")
    assert [row["status"] for row in rows] == ["runtime_error", "passed", "incorrect"]


def test_only_calls_after_the_first_have_the_kernel_s_time_limit(sweep):
    functions = "kernel.python=functions.py:starts_slowly,functions.py:hangs_later"
    slow, hung = sweep({"device.kind": "host", "device.timeout_s": 1}, functions)
    assert (slow["status"], hung["status"]) == ("passed", "timeout")
    assert "device.timeout_s" in hung["message"]


def test_the_file_and_its_imports_decide_resume_and_travel_with_the_results(tmp_path, write, sweep):
    file = shutil.copy(HERE / "twice.yaml", write("FACTOR = 2", "work/numbers_.py").parent)
    write("from numbers_ import FACTOR\ndef in_place(x): return FACTOR * x", "work/functions.py")
    settings = {"device.kind": "host", "output.resume": True}
    (first,) = sweep(settings, file=file)
    assert [row["time_ms"] for row in sweep(settings, file=file)] == [first["time_ms"]]
    shutil.copy(tmp_path / "results.h5", tmp_path / "first.h5")
    write("FACTOR = 3", "work/numbers_.py")
    shutil.rmtree(tmp_path / "work" / "__pycache__", ignore_errors=True)
    assert sweep(settings, file=file)[-1]["status"] == "incorrect"
    shutil.rmtree(tmp_path / "work")
    assert main(["replay", str(tmp_path / "first.h5")]) == 0


def test_torch_is_needed_only_by_what_asks_for_it(tmp_path, write):
    absent = write("raise ImportError('absent')", "absent/torch.py").parent
    words = [str(HERE / "twice.yaml"), "device=host", "kernel.arrays=numpy,torch", "-m"]
    script = f"import sys; sys.path.insert(0, {str(absent)!r}); from pipeline.cli.main import main; main({words})"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout
    assert "kernel.arrays: torch cannot be imported (absent)" in done.stdout


def test_torch_compile_builds_for_each_size_however_many_there_are(run_on, host, write):
    source = """
import torch
graphs = []
def backend(graph, inputs):
    graphs.append(inputs)
    return graph.forward
twice = torch.compile(lambda x: 2 * x, backend=backend)
def f(x, rows):
    y = twice(x)
    assert len(graphs) == rows - 1 and len(graphs[-1]) == 1
    return y
"""
    words = [f"kernel.python={write(source, 'compiled.py')}:f", "kernel.arrays=torch", "timing=none"]
    for rows in range(2, 12):
        outcome = run_on(host, *words, f"problem.rows={rows}", file=HERE / "twice.yaml")
        assert outcome.status == Status.PASSED, outcome.message
