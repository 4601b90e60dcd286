import h5py
import numpy as np
import pytest

from pipeline.errors import ConfigError

SAXPY = {"verify.expect.y": "2.7 * x + w"}
SMALL = {"problem.n": 100}
COUNTING = {"tensors.x.init": {"kind": "sequential"}, "tensors.w.init": {"value": 1}}


def kernel(how=0, n="n", output="y"):
    return {"verify.kernel": {"entry": "map", "grid": 1, "block": 32, "args": [how, n, "x", "w", output]}}


@pytest.mark.parametrize(
    "reference",
    [
        SAXPY,
        {"verify.function": "references.py:bare_and_in_place"},
        {"verify.function": "references.py:only_sorted", **COUNTING},
        kernel(),
    ],
)
@pytest.mark.parametrize(("how", "status"), [(0, "passed"), (2, "incorrect")])
def test_each_kind_of_reference_tells_right_from_wrong(run, reference, how, status):
    outcome = run("map.yaml", {**SMALL, **reference, "kernel.params.how": how})
    assert (outcome.status, outcome.warnings) == (status, [])


@pytest.mark.parametrize(("how", "status"), [(0, "passed"), (1, "incorrect")])
def test_a_reference_kernel_judges_an_output_too_large_to_download(run, how, status):
    assert run("map.yaml", {"problem.n": 2**20 + 1, **kernel(), "kernel.params.how": how}).status == status


def test_a_function_gets_tensors_problem_values_and_params_by_name(run):
    assert run("map.yaml", {**SMALL, "verify.function": "references.py:by_name"}).status == "passed"


@pytest.mark.parametrize("name", ["y.npy", "y.h5"])
def test_a_stored_tensor_is_a_reference_and_an_edit_to_it_is_seen(run, tmp_path, name):
    path = tmp_path / name
    for addend, status in ((1, "passed"), (1.01, "incorrect")):
        values = (2.7 * np.arange(100) + addend).astype(np.float32)
        if path.suffix == ".npy":
            np.save(path, values)
        else:
            with h5py.File(path, "w") as file:
                file["y"] = values
        assert run("map.yaml", {**SMALL, **COUNTING, "verify.stored.y": {"path": str(path)}}).status == status


@pytest.mark.parametrize("reference", [SAXPY, {"verify.expect.y": "(2.7 * x + w)[:-1]"}, kernel(n="n - 1")])
def test_a_region_leaves_the_rest_unchecked(run, reference):
    changes = {**SMALL, **reference, "verify.region.y": ":n - 1"}
    assert [run("map.yaml", {**changes, "kernel.params.how": how}).status for how in (2, 3)] == ["passed", "incorrect"]


def test_a_tolerance_replaces_the_default(run):
    outcome = run("map.yaml", {**SAXPY, "kernel.params.how": 1, "verify.tolerance.y": {"atol": 0.01}})
    assert (outcome.status, outcome.warnings) == ("passed", [])


@pytest.mark.parametrize("reference", [SAXPY, kernel()])
@pytest.mark.parametrize("tolerance", [{"atol": 100}, {"rtol": 1}])
def test_a_tolerance_that_zeros_would_pass_is_warned_of(run, reference, tolerance):
    (warning,) = run("map.yaml", {**SMALL, **reference, "verify.tolerance.y": tolerance}).warnings
    assert warning.startswith("verify.tolerance.y: an output of all zeros would pass")


def test_a_zero_tolerance_allows_one_rounding_and_no_more(run):
    exact = {**SMALL, "verify.tolerance.y": {}, "verify.region.y": "0"}
    outcomes = [
        run("map.yaml", {**exact, "kernel.params.how": 11, "verify.expect.y": f"x * w * {factor}"})
        for factor in (1, 1 + 2**-22)
    ]
    assert [outcome.status for outcome in outcomes] == ["passed", "incorrect"]


def test_expected_nans_are_warned_of(run):
    (warning,) = run("map.yaml", {**SMALL, "verify.expect.y": "sqrt(x)"}).warnings
    assert "are NaN" in warning


def test_an_empty_output_passes(run):
    assert run("map.yaml", {**SAXPY, "problem.n": 0}).status == "passed"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"verify.expect.y": "sqrt(-1 - x * x)"}, r"verify.expect.y: every expected value of y is NaN"),
        ({"verify.expect.y": "x[1:]"}, r"verify.expect.y: the result has shape \(99,\), but y has \(100,\)"),
        ({"verify.expect.y": "x.sum()"}, r"verify.expect.y: the result has shape \(\)"),
        ({"verify.expect.y": "x * 1j"}, r"verify.expect.y: the result is complex"),
        ({"verify.expect.y": "y + x"}, r"verify.expect.y: y has no values before the launch"),
        ({"verify.expect.y": "xx"}, r"verify.expect.y: there is no `xx`. Did you mean x\?"),
        ({"verify.expect.x": "w"}, r"verify.expect.x: x is an input"),
        ({"verify.expect.yy": "w"}, r"verify.expect.yy: there is no tensor `yy`. Did you mean y\?"),
        ({**SAXPY, "verify.region.y": "5:5"}, r"verify.region.y: `5:5` holds no element"),
        ({**SAXPY, "verify.region.y": "::2"}, r"verify.region.y: .* no step"),
        ({**SAXPY, "verify.region.y": "1:, 1:"}, r"verify.region.y: .* has 2 axes, but y has 1"),
        ({**SAXPY, "verify.tolerance.x": {"atol": 1}}, r"verify.tolerance.x: x is an input"),
        ({"verify.function": "references.py"}, r"verify.function: .* file.py:name"),
        ({"verify.function": "absent.py:f"}, r"verify.function: there is no file .*absent.py"),
        ({"verify.function": "references.py:raises"}, r"verify.function: .*references.py, line 20: AttributeError"),
        ({"verify.function": "references.py:gives_an_input"}, r"verify.function: .* returned `x`, which is not"),
        ({"verify.function": "references.py:gives_nothing"}, r"verify.function: .* returned nothing"),
        ({"verify.function": "references.py:gives_text"}, r"verify.function: y is a str"),
        ({"verify.function": "references.py:takes_the_output"}, r"verify.function: .* takes `y`"),
        ({"verify.function": "references.py:takes_the_unknown"}, r"verify.function: .* Did you mean x\?"),
        (kernel(n="n - 3"), r"verify.kernel: the reference kernel leaves 3 elements of y unwritten"),
        (kernel(output="y + 1"), r"verify.kernel: the reference kernel writes outside y"),
        (kernel(output="w"), r"verify.kernel.args: .* no output"),
        (kernel(how=2.5), r"verify.kernel.args\[0\]: 2.5 does not fit"),
    ],
)
def test_a_reference_that_cannot_judge_is_refused(run, changes, message):
    with pytest.raises(ConfigError, match=f"^{message}"):
        run("map.yaml", {**SMALL, **changes})


def test_cases_that_differ_only_in_an_unread_param_share_their_reference(plan):
    first, second = (plan("map.yaml", {**SAXPY, "kernel.params.how": how}).passes[-1].checks for how in (0, 1))
    assert {first} == {second}
