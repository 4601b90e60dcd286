"""Baselines that the config names."""

import json
from pathlib import Path

import pytest

from pipeline import open_results
from pipeline.cli.main import main
from pipeline.errors import ConfigError, Status
from pipeline.resources import CONF

HERE = Path(__file__).parent
CUDA = {"source": "twice.cu", "entry": "twice", "grid": 1, "block": 32, "args": ["x", "y", "rows * cols"]}


def python(function, arrays="numpy", **others):
    return {"python": f"{HERE}/functions.py:{function}", "arrays": arrays, **others}


def statuses(row):
    return {name.split(".")[1]: value for name, value in row.items() if name.endswith(".status")}


def raced(row):
    return {name.split(".")[1] for name, value in row.items() if name.endswith(".ratio") and value is not None}


def test_each_baseline_has_its_own_status_and_only_right_ones_a_ratio(run, usual_arrays):
    baselines = {
        "cuda": CUDA,
        "returns": python("returns", usual_arrays),
        "wrong": python("returns", usual_arrays, params={"factor": 3}),
        "vandal": python("doubles_its_input", usual_arrays),
        "raises": python("raises", usual_arrays, params={"factor": 3}),
        "misnamed": python("nothing", usual_arrays),
        "too-wide": CUDA | {"block": 2048},
        "misfit": CUDA | {"args": ["x", "y"]},
        "left_out": None,
        "last": python("in_place", usual_arrays),
    }
    outcome = run("in_place", usual_arrays, {"baselines": baselines})
    assert outcome.status == Status.PASSED, outcome.message
    assert statuses(outcome.metrics) == {
        **dict.fromkeys(["cuda", "returns", "last"], "passed"),
        **dict.fromkeys(["wrong", "vandal"], "incorrect"),
        **dict.fromkeys(["misnamed", "misfit"], "invalid_problem"),
        "raises": "runtime_error",
        "too-wide": "not_supported",
    }
    assert raced(outcome.metrics) == {"cuda", "returns", "last"}
    assert sum("gets no ratio" in warning for warning in outcome.warnings) == 6
    metrics = outcome.metrics
    assert metrics["baselines.cuda.ratio"] == pytest.approx(metrics["baselines.cuda.time_ms"] / metrics["time_ms"])


def test_one_that_goes_wrong_in_the_race_loses_its_ratio(run_on, host):
    words = [f"+baselines.{name}.python={HERE}/functions.py:{name}" for name in ("tires", "gives_up")]
    outcome = run_on(host, *words, file=HERE / "twice.yaml")
    assert (outcome.status, raced(outcome.metrics)) == (Status.PASSED, set())
    assert statuses(outcome.metrics) == {"tires": "incorrect", "gives_up": "runtime_error"}


def test_a_term_lost_from_a_deep_sum_is_caught_as_it_is_in_a_kernel(run, usual_arrays):
    settings = {"problem.cols": 200_000, "tensors.y.extent": [1], "verify.expect.y": "x.sum()"}
    baselines = {"whole": python("total", usual_arrays), "short": python("total_but_one", usual_arrays)}
    outcome = run("total", usual_arrays, settings | {"baselines": baselines})
    assert (outcome.status, statuses(outcome.metrics)) == (Status.PASSED, {"whole": "passed", "short": "incorrect"})


def test_two_of_one_build_keep_their_own_constants(run, usual_arrays):
    baselines = {
        f"by{by}": CUDA | {"entry": "scaled", "args": [*CUDA["args"], by], "constants": {"factor": {"f32": 2 * by}}}
        for by in (1, 4)
    }
    assert raced(run("in_place", usual_arrays, {"baselines": baselines}).metrics) == {"by1", "by4"}


def test_a_built_in_gemm_races_python_and_other_built_ins(run_on, device, usual_arrays):
    outcome = run_on(
        device,
        *("kernel=gemm_simt", "tensors=f32", "problem.m=24", "problem.n=16", "problem.k=40", "timing.samples=2"),
        f"+baselines.product={{python: '{HERE}/functions.py:product', arrays: {usual_arrays}}}",
        "+baselines.same.builtin=gemm_simt",
        "timing.baseline=false",
    )
    assert (outcome.status, raced(outcome.metrics)) == (Status.PASSED, {"product", "same"})


@pytest.mark.parametrize(
    ("baselines", "message"),
    [
        ({"a": {"python": "nowhere.py:f"}}, r"baselines\.a\.python: there is no file"),
        ({"a": CUDA | {"grid": "rosw"}}, r"baselines\.a\.grid: .*Did you mean rows"),
        ({"a": {"builtin": "gemm"}}, r"baselines\.a\.builtin"),
        ({"a/b": CUDA}, "cannot name a column"),
    ],
)
def test_a_mistake_in_one_is_refused_before_anything_runs(run, usual_arrays, baselines, message):
    with pytest.raises(ConfigError, match=message):
        run("in_place", usual_arrays, {"baselines": baselines})


def test_one_that_faults_or_does_not_compile_costs_no_case(sweep, device, usual_arrays, write):
    broken = CUDA | {"source": str(write("__global__ void twice() { oops; }"))}
    baselines = {"faults": CUDA | {"entry": "faults"}, "broken": broken, "right": CUDA}
    settings = {"baselines": baselines, "device.kind": device.facts.kind, "kernel.arrays": usual_arrays}
    for row in sweep(settings, "seed=1,2"):
        assert (row["status"], raced(row)) == ("passed", {"right"})
        assert statuses(row) == {"faults": "runtime_error", "broken": "compile_error", "right": "passed"}


def test_one_that_hangs_or_crashes_costs_no_case(sweep):
    baselines = {"hangs": python("hangs_later"), "crashes": python("crashes"), "right": python("returns")}
    (row,) = sweep({"baselines": baselines, "device.kind": "host", "device.timeout_s": 1})
    assert (row["status"], raced(row)) == ("passed", {"right"})
    assert statuses(row) == {"hangs": "timeout", "crashes": "runtime_error", "right": "passed"}


def test_they_reach_every_view_of_the_results_and_a_replay(sweep, tmp_path, capsys):
    baselines = {"old": CUDA, "wide": CUDA | {"block": 2048}, "bad": python("returns", params={"factor": 3})}
    sweep({"baselines": baselines, "device.kind": "host"}, "problem.rows=3,4")
    path = str(tmp_path / "results.h5")
    for command in (["show", path], ["compare", path, path]):
        capsys.readouterr()
        main(command)
        assert "vs old" in capsys.readouterr().out
    assert main(["export", path, "-o", str(tmp_path / "rows.json")]) == 0
    assert [raced(row) for row in json.loads((tmp_path / "rows.json").read_text())] == [{"old"}] * 2
    assert main(["report", path, "-o", str(tmp_path / "page.html")]) == 0
    assert "vs old" in (tmp_path / "page.html").read_text()
    assert main(["replay", path, f"output.path={tmp_path / 'again.h5'}"]) == 0
    with open_results(tmp_path / "again.h5") as again:
        assert [raced(case.row) for case in again] == [{"old"}] * 2


@pytest.mark.parametrize(
    ("name", "on_host", "on_gpu"),
    [("rmsnorm", {"eager", "fused"}, {"compiled", "triton"}), ("attention", {"sdpa"}, set())],
)
def test_a_shipped_experiment_races_what_the_device_can_run(run_on, device, name, on_host, on_gpu):
    outcome = run_on(device, "timing.samples=2", "timing.warmup=0", file=CONF / "experiment" / f"{name}.yaml")
    assert outcome.status == Status.PASSED, outcome.message
    assert raced(outcome.metrics) == on_host | (on_gpu if device.facts.is_gpu else set()), outcome.warnings
    assert set(statuses(outcome.metrics).values()) <= {"passed", "not_supported"}
    assert not [warning for warning in outcome.warnings if "launch cost" in warning]
