"""Large outputs, and references on the device, reach the verdicts that small ones do."""

from pathlib import Path

import pytest

from pipeline.stages.bench import Bench

ROWS = Path(__file__).with_name("sized") / "rows.yaml"


@pytest.fixture
def run(run_on, device, benches):
    benches[device.facts] = Bench(device)  # it would keep expectations that were made for another idea of large
    return lambda *words, file=ROWS: run_on(
        device, *(word if word[0] == "~" else f"++{word}" for word in words), file=file
    )


@pytest.fixture(params=["numpy", "torch", pytest.param("cupy", marks=pytest.mark.gpu)])
def arrays(request, device):
    if request.param == "cupy" and not device.facts.is_gpu:
        pytest.skip("CuPy needs a GPU")
    return (f"verify.arrays={request.param}",)


@pytest.fixture(params=["small", "large"])
def size(request):
    if request.param == "large":
        request.getfixturevalue("small_is_large")


@pytest.mark.parametrize(("kind", "error"), [("float", 1e-4), ("__nv_bfloat16", 0.1)])
def test_one_wrong_element_is_found_and_a_right_kernel_passes(run, size, arrays, kind, error):
    words = (*arrays, f"kernel.params.T={kind}")
    right = run(*words, f"verify.thorough={'all' if kind == 'float' else 'none'}")
    assert (right.status, right.warnings) == ("passed", []), right.message
    for row in (0, 131, 199):
        wrong = run(*words, f"problem.bad_row={row}", f"problem.error={error}")
        assert ("y: 1 of 12800" in wrong.message, f"y[{row}, 5]" in wrong.message) == (True, True), wrong.message


def test_rows_that_cancel_get_their_own_allowance_though_no_sample_holds_them(run, size, arrays, write):
    init = write("def x(shape, rng):\n x = rng.normal(size=shape)\n x[151] += 1e4\n return x", "init.py")
    words = (*arrays, f"tensors.x.init.function='{init}:x'")
    assert run(*words).status == "passed"
    assert run(*words, "problem.bad_row=150", "problem.error=1e-4").status == "incorrect"


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_an_angle_computed_in_f32_is_no_false_alarm_and_excuses_no_bug(run, size, library):
    words = (f"verify.arrays={library}", "verify.function=rows.py:turned", "problem.how=2")
    assert run(*words).status == "passed"
    assert run(*words, "problem.bad_row=1", "problem.error=0.1").status == "incorrect"


@pytest.mark.parametrize("library", [None, "numpy", "torch"])
def test_a_kernel_may_go_on_from_an_output_as_it_stored_it(run, size, library):
    file = ROWS.with_name("add_norm.yaml")
    words = ("~verify.expect", "verify.function=rows.py:add_norm", f"verify.arrays={library}") if library else ()
    right, wrong = run(*words, file=file), run(*words, "problem.error=0.02", file=file)
    assert right.status == "passed", right.message
    assert wrong.message.partition("y[")[2].startswith("78, 8]"), wrong.message


def test_a_kernel_may_not_round_what_is_no_output(run):
    outcome = run("~verify.expect.total", file=ROWS.with_name("add_norm.yaml"))
    assert (outcome.status, outcome.message[:3]) == ("incorrect", "y: ")


@pytest.mark.parametrize(("row", "status"), [(3, "passed"), (4, "incorrect"), (189, "incorrect"), (190, "passed")])
def test_a_region_of_a_large_output_is_checked_and_no_more(run, small_is_large, arrays, row, status):
    words = ("verify.region.y='4:-10, 2:'", f"problem.bad_row={row}", "problem.error=1e-4")
    assert run(*arrays, *words).status == status


@pytest.mark.parametrize(("row", "status"), [(-1, "passed"), (101, "passed"), (102, "incorrect"), (199, "incorrect")])
def test_a_batch_of_large_matrices_is_cut_within_each(run, small_is_large, monkeypatch, arrays, row, status):
    monkeypatch.setattr("pipeline.verify.memory.host_bytes", lambda: 1000)
    monkeypatch.setattr("pipeline.verify.pieces._LARGEST_UNCUT", 1000)
    words = [f"tensors.{name}.extent=[2, 100, cols]" for name in "xy"]
    words += ["verify.function=rows.py:centred_in_batches", "verify.region.y=':, 2:, 1:'", "problem.error=1e-4"]
    assert run(*arrays, *words, f"problem.bad_row={row}").status == status


def test_extra_data_reaches_the_last_rows_of_an_output_too_large_for_all(run, small_is_large, monkeypatch):
    words = ("problem.how=3", "problem.bad_row=199", "verify.function=rows.py:centred_in_batches")
    assert run(*words).status == "passed"
    outcome = run(*words, "verify.thorough=auto")
    assert "y: 64 of 960 elements are wrong (negative pass" in outcome.message


def test_a_large_tensor_is_read_transposed_in_pieces(run_on, device, small_is_large, monkeypatch):
    monkeypatch.setattr("pipeline.verify.memory.host_bytes", lambda: 1000)
    words = ("experiment=transpose", "timing=none", "problem.rows=70", "problem.cols=70", "verify.thorough=none")
    assert [run_on(device, *words, f"verify.expect.y={text}").status for text in ("x.T", "x")] == [
        "passed",
        "incorrect",
    ]


def test_a_function_that_cannot_be_split_runs_whole_or_is_refused_with_the_cause(run, small_is_large, monkeypatch):
    assert run("verify.function=rows.py:sorted_first").status == "passed"
    monkeypatch.setattr("pipeline.verify.memory.host_bytes", lambda: 100_000)
    assert run("seed=1").status == "passed"
    outcome = run("seed=1", "verify.function=rows.py:sorted_first")
    assert (outcome.status, outcome.metrics.get("time_ms")) == ("not_supported", None)
    assert "cannot be computed in pieces (sort)" in outcome.message
    assert "verify.arrays" in outcome.message


def test_a_function_that_runs_out_of_memory_is_not_supported(run, arrays):
    outcome = run(*arrays, "verify.function=rows.py:runs_out")
    assert (outcome.status, "ran out of memory" in outcome.message) == ("not_supported", True)


def test_a_check_gets_the_arrays_that_it_asks_for(run, arrays):
    words = (*arrays, "verify.function=null", "verify.check=rows.py:is_centred")
    assert run(*words).status == "passed"
    assert "first at [7, 5]" in run(*words, "problem.bad_row=7", "problem.error=1").message


def test_cupy_on_the_host_is_not_supported(run_on, host):
    outcome = run_on(host, "verify.arrays=cupy", file=ROWS)
    assert (outcome.status, outcome.message[:32]) == ("not_supported", "verify.arrays: CuPy needs a GPU.")


def test_no_large_tensor_comes_to_the_host_whole(run, device, small_is_large, monkeypatch):
    sizes, download = [], device.download
    monkeypatch.setattr(device, "download", lambda pointer, nbytes: sizes.append(nbytes) or download(pointer, nbytes))
    assert run("output.tensors=none").status == "passed"
    assert 0 < max(sizes) < 200 * 64 * 4 / 10


def test_a_failed_case_keeps_no_huge_tensor_unless_asked(run, monkeypatch):
    monkeypatch.setattr("pipeline.stages.store._EVIDENCE_BYTES", 1000)
    wrong = ("problem.bad_row=0", "problem.error=1")
    assert list(run(*wrong).tensors) == ["sums"]
    assert list(run(*wrong, "output.tensors=all").tensors) == ["x", "y", "sums"]


@pytest.mark.parametrize(
    ("file", "function", "right", "wrong"),
    [
        ("verify/faults/attention", "attention", [], ["problem.lost=1"]),
        ("verify/faults/rope", "rope", ["problem.n=300"], ["problem.n=300", "kernel.args=[x, y, D - 2]"]),
        ("verify/faults/quantize", "quantize", ["problem.rows=32"], ["problem.bias=0.002"]),
        ("operations/custom/kernels/sum", "total", ["problem.n=50000"], ["problem.n=50000", "kernel.params.how=3"]),
        ("operations/custom/kernels/integers", "add_integers", [], ["problem.error=1"]),
    ],
)
def test_a_reference_in_torch_tells_right_from_wrong(run, size, file, function, right, wrong):
    words = [f"verify.function='{ROWS.with_name('in_torch.py')}:{function}'", "verify.arrays=torch"]
    words += ["timing.enabled=false", f"verify.thorough={'all' if function == 'attention' else 'none'}"]
    text = (path := ROWS.parents[2] / f"{file}.yaml").read_text()
    words += ["~verify.expect"] * ("expect" in text)
    outcome = run(*words, *right, file=path)
    assert (outcome.status, outcome.warnings) == ("passed", []), outcome.message
    assert run(*words, *wrong, file=path).status == "incorrect"
