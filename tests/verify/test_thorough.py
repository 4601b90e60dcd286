"""Bugs that normal data and NaN poison hide, and right kernels whose errors no input explains."""

import re
from pathlib import Path

import pytest

import pipeline
from pipeline.errors import ConfigError

FAULTS = Path(__file__).with_name("faults")
MUTATIONS = Path(__file__).parents[1] / "mutations" / "kernels"


@pytest.fixture
def run(run_on, device):
    return lambda name, *words: run_on(device, "timing=none", *words, file=FAULTS / f"{name}.yaml")


def shown_by(text):
    return re.findall(r"tensors\.\w+\.init\.\w+=\S+", text)


@pytest.mark.parametrize(
    ("name", "words", "where"),
    [
        ("wrong_nibble", [], "whole_range pass"),
        ("layernorm_tail", [], "positive_mean pass"),
        ("relu_for_gelu", [], "small pass"),
        ("extreme", ["problem.how=1"], "negative pass"),
    ],
)
def test_a_kernel_that_is_wrong_on_ordinary_data_is_incorrect(run, name, words, where):
    assert run(name, *words, "verify.thorough=none").status == "passed"
    outcome = run(name, *words)
    assert (outcome.status, where in outcome.message) == ("incorrect", True), outcome.message
    assert run(name, *words, "verify.thorough=none", *shown_by(outcome.message)).status == "incorrect"


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("one_block_race", r"a race on.*one_block_race.cu:[23] .*one_block_race.cu:[23] "),
        ("plain_histogram", "a race on"),
        ("unwritten_shared", "never written"),
        ("read_past_end", "byte 128 of x"),
    ],
)
def test_the_sanitizer_names_the_cause_whether_or_not_the_result_was_wrong(run, name, finding):
    outcome = run(name)
    assert (outcome.status, bool(re.search(finding, outcome.message, re.S))) == ("incorrect", True), outcome.message


@pytest.mark.parametrize(
    ("name", "words"), [("read_past_end", []), ("extreme", ["problem.how=2"]), ("extreme", ["problem.how=3"])]
)
def test_poison_that_fmaxf_or_fminf_drops_is_still_seen(run, name, words):
    assert run(name, *words, "verify.sanitizer=none").status == "incorrect"


@pytest.mark.parametrize(
    ("name", "words", "data"),
    [
        ("softmax", ["kernel.params.BUG=1"], "minus infinity in x"),
        ("softmax", ["kernel.params.BUG=2"], "values near 200"),
        ("extreme", ["problem.how=7", "problem.cols=20000", "problem.rows=2"], "lone outliers"),
    ],
)
def test_a_kernel_that_is_wrong_only_on_extreme_data_is_fragile(run, name, words, data):
    outcome = run(name, *words)
    assert outcome.status == "passed", outcome.message
    assert outcome.warnings[0].startswith(f"fragile: on {data}")
    assert run(name, *words, *shown_by(outcome.warnings[0])).status == "incorrect"
    assert run(name, *words, "verify.strict=true").status == "incorrect"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("softmax", ["kernel.params.BUG=0"]),
        *((name, []) for name in ("extreme", "rope", "attention", "cosine", "quantize")),
    ],
)
def test_a_right_kernel_passes_with_no_warning(run, name, words):
    outcome = run(name, *words)
    assert (outcome.status, outcome.message, outcome.warnings, outcome.metrics["thorough"]) == ("passed", "", [], True)


@pytest.mark.parametrize(
    ("name", "word"),
    [("attention", "problem.lost=1"), ("cosine", "problem.shift=0.501"), ("quantize", "problem.bias=0.002")],
)
def test_the_allowance_for_inner_rounding_excuses_no_bug(run, name, word):
    assert run(name, word).status == "incorrect"


@pytest.mark.parametrize("library", [None, "torch"])
def test_a_quotient_that_is_exactly_a_tie_may_fall_either_way(run, write, library):
    """Half of a row's maximum is 63.5, which a product with the reciprocal misses."""
    data = write("def x(shape, rng): return rng.uniform(1, 2, (shape[0], 1)) * ([1, 0.5] * 128)", "init.py")
    function = write("def f(x): return (x * 127 / x.amax(1, True)).round()", "reference.py")
    words = [f"++tensors.x.init.function='{data}:x'", "verify.expect.y='rint(x * 127 / x.max(axis=1)[:, None])'"]
    words += ["~verify.expect", f"++verify.function='{function}:f'", "++verify.arrays=torch"] if library else []
    assert run("quantize", *words).status == "passed"
    assert run("quantize", *words, "problem.bias=-0.6").status == "incorrect"


def test_a_swap_that_is_not_retried_loses_to_another_block(run_on, device):
    clear = "{entry: clear, grid: 1, block: 1, args: [top]}"
    words = "timing=none", f"kernel.launches=[{clear}, {{entry: global_max, grid: 8, block: 32, args: [n, x, top]}}]"
    for form, status in (("right_compare_and_swap", "passed"), ("wrong_swap_not_retried", "incorrect")):
        assert run_on(device, *words, f"kernel.params.FORM={form}", file=MUTATIONS / "global_max.yaml").status == status


def test_tiny_data_does_not_fault_an_error_that_is_small_beside_the_usual_results(run_on, device):
    words, file = ("timing=none", "verify.strict=true"), FAULTS / "pooled_tanh.yaml"
    assert run_on(device, *words, file=file).status == "passed"
    assert run_on(device, *words, "tensors.x.init={stddev: 0.002}", file=file).status == "incorrect"


def test_a_failure_gives_the_allowance_the_excess_and_the_remedy(run):
    message = run("cosine", "problem.shift=0.501").message
    assert re.search(r"allowance \d.*worst error is [\d.e+]+ times its allowance.*verify\.tolerance\.y", message, re.S)


def test_data_that_the_user_chose_is_used_as_given(run):
    outcome = run("extreme", "problem.how=1", "tensors.x.init={min: 1, max: 2}")
    assert (outcome.status, outcome.warnings) == ("passed", [])


def test_under_a_tolerance_of_ones_own_other_data_only_warns(run):
    outcome = run("extreme", "problem.how=1", "verify.tolerance.y.atol=1e-6")
    assert (outcome.status, outcome.warnings[0][:32]) == ("passed", "fragile: on data that is all neg")


def test_the_data_that_is_stored_is_the_same_with_and_without_them(run):
    plain, thorough = (run("softmax", f"verify.thorough={which}") for which in ("none", "all"))
    assert (plain.checksums, plain.tensors) == (thorough.checksums, thorough.tensors)
    assert plain.metrics | {"thorough": True, "sanitized": 1} == thorough.metrics


def test_a_case_too_large_for_all_the_data_says_so(run, monkeypatch):
    monkeypatch.setattr("pipeline.stages.thorough._MOST_ELEMENTS", 1100)
    assert re.match(r"\d+ of \d+ kinds of extra data were left out", run("extreme").message)
    assert not run("extreme", "verify.thorough=all").message


def test_a_hang_or_a_trap_on_extreme_data_is_fragile_and_costs_no_other_case(device_kind, tmp_path):
    words = ["problem.how=4,5,6,0", f"device={device_kind}", "device.timeout_s=3", f"output.path={tmp_path / 'r.h5'}"]
    with pipeline.run(FAULTS / "extreme.yaml", words, multirun=True) as results:
        hung, trapped, ordinary, right = results
        for case in (hung, trapped):
            assert (case.status, case.row["warnings"][:27]) == ("passed", "fragile: on values near 200")
        assert (ordinary.status, "all negative" in ordinary.message) == ("runtime_error", True)
        assert (right.status, right.row.get("warnings")) == ("passed", None)


def checked_by(name):
    return "~verify.expect", f"verify.check={FAULTS / 'judges.py'}:{name}"


def test_a_tie_points_to_a_check_and_passes_with_one(run):
    assert "verify.check" in run("ties").message
    outcome = run("ties", *checked_by("is_a_maximum"))
    assert (outcome.status, outcome.warnings) == ("passed", [])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("is_a_minimum", r"y: 256 of 256 elements are wrong, first at \[0\]"),
        ("indexes_the_rows", "IndexError"),
        ("objects", "y: all 256 are too large"),
        ("refuses", "y: it returned false"),
    ],
)
def test_a_check_that_objects_makes_the_case_incorrect(run, name, cause):
    outcome = run("ties", *checked_by(name))
    assert (outcome.status, bool(re.search(cause, outcome.message))) == ("incorrect", True), outcome.message


def test_no_check_lets_an_unwritten_output_pass(run):
    assert "never written" in run("extreme", "kernel.block=7", *checked_by("accepts_anything")).message


@pytest.mark.parametrize(
    ("name", "cause"), [("forgets_to_answer", "returned nothing"), ("takes_no_output", "no output")]
)
def test_a_check_that_could_not_fail_is_refused(run, name, cause):
    with pytest.raises(ConfigError, match=f"verify.check: {name} .*{cause}"):
        run("ties", *checked_by(name))
