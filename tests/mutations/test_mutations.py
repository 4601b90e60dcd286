"""Realistic GEMM bugs, each of which the default settings must catch and explain."""

import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
BUGS = re.findall(r"\w+", re.search(r"enum Bug \{(.*?)\}", (HERE / "gemm.cu").read_text(), re.DOTALL)[1])

DEEP = {"m": 8, "n": 8, "k": 16384}
PROBLEMS = {
    "f32": {},
    "packed": {"padding": 0},
    "square": {"m": 20, "n": 20, "k": 20},
    "beta_zero": {"beta": 0},
    "batch": {"batch": 3},
    "deep": DEEP,
    "f16": {"input": "f16", "output": "f16"},
    "f16_deep": {"input": "f16", "output": "f16", **DEEP},
    "bf16": {"input": "bf16", "output": "bf16"},
    "bf16_deep": {"input": "bf16", "output": "bf16", **DEEP},
    "f64": {"input": "f64", "output": "f64"},
    "s8": {"input": "s8", "output": "s32", "alpha": 2, "beta": 3},
}
SUMS = {"f64": "double", "s8": "int"}

EXACT = r"D: \d+ of \d+ elements are wrong \(exact pass.*expected .*, got "
REALISTIC = r"D: \d+ of \d+ elements are wrong \(realistic pass.*expected .*, got "
WRONG = r"D: \d+ of \d+ elements are wrong.*expected .*, got "

# The bug, the problem, and what the message must say.
MUTATIONS = [
    ("nothing_written", "f32", r"D: 380 of 380 .*never written"),
    ("nothing_written", "s8", r"D: 380 of 380 .*never written"),
    ("last_k_step_dropped", "deep", EXACT),
    ("last_k_step_dropped", "f16_deep", WRONG),
    ("last_k_step_dropped", "bf16_deep", WRONG),
    ("last_k_term_dropped", "deep", EXACT),
    ("last_k_term_dropped", "bf16_deep", WRONG),
    ("first_k_term_dropped", "f16_deep", WRONG),
    ("k_step_repeated", "f32", EXACT),
    ("k_tail_not_masked", "f32", WRONG),
    ("slice_lost", "f32", EXACT),
    ("stale_tile", "deep", EXACT),
    ("sum_not_cleared", "batch", r"only the last 2 batches"),
    ("corner_unwritten", "f32", r"D: 1 of 380 .*never written.*D\[19, 18\]"),
    ("corner_unwritten", "s8", r"D: 1 of 380 .*never written.*D\[19, 18\]"),
    ("last_rows_unwritten", "f32", r"never written; only the last 4 rows"),
    ("last_column_unwritten", "f16", r"never written; only the last column"),
    ("tile_unwritten", "f32", r"never written; all in one tile of 8 x 8: rows 8 to 15, columns 8 to 15"),
    ("write_past_the_end", "packed", r"D: a write out of bounds.*past the end"),
    ("write_before_the_start", "f32", r"D: a write out of bounds.*before the start"),
    ("write_into_padding", "f32", r"D: a write out of bounds.*padding"),
    ("a_overwritten", "f32", r"A: this input was overwritten"),
    ("c_overwritten", "f32", r"C: this input was overwritten"),
    ("a_and_b_swapped", "square", EXACT),
    ("b_transposed", "square", EXACT),
    ("d_transposed", "square", EXACT),
    ("c_stride_ignored", "f32", r"D: \d+ of 380 .*D\[1, 0\]: expected .*, got nan"),
    ("columns_swapped_in_one_tile", "f32", r"all in one tile of 8 x 8"),
    ("alpha_ignored", "f32", EXACT),
    ("alpha_scales_c", "f32", EXACT),
    ("alpha_in_f16", "f32", WRONG),
    ("beta_ignored", "f32", EXACT),
    ("beta_ignored", "bf16_deep", WRONG),
    ("beta_in_every_slice", "f32", EXACT),
    ("c_read_at_beta_zero", "beta_zero", r"NaN.*C when beta is 0"),
    ("adds_to_d", "f32", r"D: 380 of 380 .*(NaN|never written)"),
    ("sum_in_f16", "f32", REALISTIC),
    ("sum_in_f16", "f16", REALISTIC),
    ("sum_in_f16", "f16_deep", WRONG),
    ("sum_in_f16", "bf16", REALISTIC),
    ("slices_rounded_to_output", "f16", REALISTIC),
    ("inputs_in_tf32", "f32", REALISTIC),
    ("inputs_in_tf32", "deep", REALISTIC),
    ("inputs_in_bf16", "f16", REALISTIC),
    ("sum_in_f32", "f64", REALISTIC),
    ("truncated", "f16", WRONG),
    ("truncated", "bf16", WRONG),
    ("truncated", "f16_deep", WRONG),
    ("truncated", "bf16_deep", WRONG),
    ("rounded_twice", "bf16", WRONG),
    ("one_nan", "f32", r"D: 1 of 380 .*D\[5, 3\]: expected .*, got nan"),
    ("one_sign_flipped", "bf16", r"D: 1 of 380 .*D\[5, 3\]"),
    ("one_wrong_in_last_matrix", "batch", r"D: 1 of 1140 .*the last batch.*D\[2, 5, 3\]"),
    ("first_b_for_every_matrix", "batch", r"only the last 2 batches"),
    ("wrong_from_11th_launch", "f32", r"D: 1 of 380 .*after timing.*D\[0, 0\]"),
    ("sign_not_extended", "s8", EXACT),
    ("sum_in_s16", "s8", REALISTIC),
]


@pytest.fixture
def run(run_on, device):
    def run(bug, problem):
        sizes = [f"problem.{key}={value}" for key, value in PROBLEMS[problem].items()]
        params = [f"kernel.params.bug={BUGS.index(bug)}", f"kernel.params.Sum={SUMS.get(problem, 'float')}"]
        return run_on(device, *sizes, *params, file=HERE / "gemm.yaml")

    return run


def test_every_bug_in_the_kernel_is_tried():
    assert {bug for bug, _, _ in MUTATIONS} == set(BUGS) - {"none"}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_the_kernel_without_a_bug_passes(run, problem):
    outcome = run("none", problem)
    assert outcome.status == "passed", outcome.message


@pytest.mark.parametrize(("bug", "problem", "explanation"), [pytest.param(*m, id=f"{m[0]}-{m[1]}") for m in MUTATIONS])
def test_a_bug_is_caught_and_explained(run, bug, problem, explanation):
    if "never written" in explanation:  # it leaves the right answer in the memory that the next case reuses
        assert run("none", problem).status == "passed"
    outcome = run(bug, problem)
    assert outcome.status == "incorrect", outcome.message
    assert re.search(explanation, outcome.message, re.DOTALL), outcome.message
