"""An operation and an instrument that kernelbed has never heard of go through every command."""

import json
from pathlib import Path

import pytest

import pipeline
from pipeline.cli.main import main

EXPERIMENT = Path(__file__).with_name("doubling.yaml")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    path = tmp_path_factory.mktemp("doubling") / "results.h5"
    words = ["kernel.params.FACTOR=2,3", "problem.numpy_factor=2,5", "sweep.leaders=0", f"output.path={path}"]
    with pipeline.run(EXPERIMENT, words, multirun=True) as results:
        yield results


def row_of(results, factor, numpy_factor):
    wanted = {"kernel.params.FACTOR": factor, "problem.numpy_factor": numpy_factor}
    return next(case.row for case in results if wanted.items() <= case.row.items())


def test_the_operation_judges_the_kernel_and_only_a_right_one_is_measured(results):
    right, wrong = row_of(results, 2, 2), row_of(results, 3, 2)
    assert (right["status"], right["spread"]) == ("passed", 126)
    assert (wrong["status"], wrong.get("spread")) == ("incorrect", None)
    assert "doubled reference" in wrong["message"]


def test_a_baseline_is_raced_only_if_it_is_right(results):
    right, wrong = row_of(results, 2, 2), row_of(results, 2, 5)
    assert right["baselines.numpy.status"] == "passed"
    assert right["baselines.numpy.ratio"] == pytest.approx(right["baselines.numpy.time_ms"] / right["time_ms"])
    assert (wrong["status"], wrong["baselines.numpy.status"]) == ("passed", "incorrect")
    assert wrong.get("baselines.numpy.ratio") is None
    assert "The baseline NumPy is incorrect" in wrong["warnings"]


def test_a_baseline_that_could_not_be_checked_says_why(tmp_path):
    with pipeline.run(EXPERIMENT, ["+problem.declines=true", f"output.path={tmp_path / 'results.h5'}"]) as results:
        (row,) = (case.row for case in results)
    assert (row["status"], row["baselines.numpy.status"]) == ("passed", "not_verified")
    assert "NumPy is timed, but not_verified" in row["warnings"]
    assert "no memory is left" in row["warnings"]


@pytest.mark.parametrize("one_case", [False, True])
def test_show_has_the_new_columns(results, capsys, one_case):
    main(["show", str(results.path), *(["--case", row_of(results, 2, 2)["case"]] if one_case else [])])
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("output <spread>", "126.0", "vs NumPy"))


def test_the_report_and_the_export_have_the_new_columns(results, tmp_path):
    assert main(["report", str(results.path), "-o", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text()
    assert all(text in page for text in (r"output \u003cspread", "126.0", "vs NumPy"))
    assert main(["export", str(results.path), "-o", str(tmp_path / "rows.json")]) == 0
    assert {row.get("spread") for row in json.loads((tmp_path / "rows.json").read_text())} == {126, None}


def test_a_case_of_it_replays_from_the_file_alone(results):
    assert main(["replay", str(results.path), "--case", row_of(results, 2, 2)["case"]]) == 0


@pytest.mark.parametrize(
    ("key", "name", "message"),
    [
        ("operation", "Spread", "operation: Spread must be a subclass of Operation"),
        ("operation", "Doubing", "Did you mean Doubling?"),
        ("instruments", "Doubled", "instruments: .*doubling.py.*no attribute 'measure'"),
    ],
)
def test_a_name_that_is_no_operation_or_instrument_is_refused(key, name, message, tmp_path):
    settings = {key: f"{EXPERIMENT.with_suffix('.py')}:{name}", "output.path": tmp_path / "results.h5"}
    with pytest.raises(pipeline.KernelbedError, match=message):
        pipeline.run(EXPERIMENT, settings)
