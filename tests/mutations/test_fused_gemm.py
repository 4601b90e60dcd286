"""Bugs in a GEMM's epilogue, scales and groups, each of which the default settings must catch."""

import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
BUGS = re.findall(r"\w+", re.search(r"enum Bug \{(.*?)\}", (HERE / "fused_gemm.cu").read_text(), re.DOTALL)[1])
FUNCTIONS = ("none", "relu", "gelu", "gelu_tanh", "silu")

# The bug, the problem, and the first pass that shows it.
MUTATIONS = [
    ("bias_left_out", "none", "exact"),
    ("bias_by_row", "relu", "exact"),
    ("bias_after_activation", "relu", "exact"),
    ("bias_scaled_by_alpha", "none", "exact"),
    ("relu_for_it", "gelu", "exact"),
    ("relu_for_it", "gated silu", "exact"),
    ("other_gelu", "gelu", "exact"),
    ("other_gelu", "gelu_tanh", "exact"),
    ("sigmoid_gelu", "gelu_tanh", "exact"),
    ("tanh_overflows", "gelu_tanh", "exact"),
    ("rounded_before_activation", "silu bf16", "realistic"),
    ("halves_swapped", "gated silu", "exact"),
    ("halves_interleaved", "gated silu", "exact"),
    ("value_activated", "gated silu", "exact"),
    ("value_takes_gates_bias", "gated none", "exact"),
    ("first_scale_of_k", "none", "exact"),
    ("last_block_unscaled", "none", "exact"),
    ("b_scales_transposed", "none", "exact"),
    ("scales_in_bf16", "none bf16", "realistic"),
    ("first_groups_scales", "none", "exact"),
    ("offsets_taken_for_starts", "none", "exact"),
    ("boundary_row_in_earlier_group", "none", "exact"),
    ("empty_groups_not_counted", "none", "exact"),
]


@pytest.fixture
def run(run_on, device):
    def run(bug, problem, *more):
        words = problem.split()
        function, gated = next(word for word in words if word in FUNCTIONS), "gated" in words
        return run_on(
            device,
            f"kernel.params.bug={BUGS.index(bug)}",
            *(f"problem.function={FUNCTIONS.index(function)}", f"verify.gemm.activation={function}"),
            *(f"problem.halves={1 + gated}", f"verify.gemm.gated={gated}"),
            *["problem.input=bf16"] * ("bf16" in words),
            *("timing=none", *more),
            file=HERE / "fused_gemm.yaml",
        )

    return run


def test_every_bug_in_the_kernel_is_tried():
    assert {bug for bug, _, _ in MUTATIONS} == set(BUGS) - {"none"}


@pytest.mark.parametrize("problem", dict.fromkeys(problem for _, problem, _ in MUTATIONS))
def test_the_kernel_without_a_bug_passes(run, problem):
    outcome = run("none", problem, "verify.thorough=none")
    assert outcome.status == "passed", outcome.message


@pytest.mark.parametrize(("bug", "problem", "shown_by"), MUTATIONS)
def test_a_bug_is_caught(run, bug, problem, shown_by):
    outcome = run(bug, problem)
    assert outcome.status == "incorrect", outcome.message
    assert f"({shown_by} pass" in outcome.message


def test_the_data_of_a_deep_sum_lands_where_the_two_gelus_differ(run):
    """The scales are the user's, so there is no exact pass, and the operands are shrunk in their place."""
    ones = ("tensors.sa.init.value=1", "tensors.sb.init.value=1", "verify.thorough=none")
    settings = ("problem.m=2", "problem.n=64", "problem.k=2048", "problem.groups=1", *ones)
    assert run("none", "gelu bf16", *settings).status == "passed"
    assert "(realistic pass" in run("other_gelu", "gelu bf16", *settings).message
