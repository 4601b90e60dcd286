"""Bugs in a user's own convolution, each of which `verify.conv` must catch with the default settings."""

import re
from pathlib import Path

import pytest

from pipeline.errors import ConfigError

HERE = Path(__file__).parent
BUGS = re.findall(r"\w+", re.search(r"enum Bug \{(.*?)\}", (HERE / "conv.cu").read_text(), re.DOTALL)[1])
OUTPUTS = {"dgrad": ("x", 2, 7, 5, 8), "wgrad": ("w", 6, 3, 3, 4), "fprop": ("y", 2, 3, 7, 6)}

EVERYWHERE = ("padding_off_by_one", "pads_swapped", "lost_tap", "lost_last_pixel", "dilation_ignored")
# The bug, the direction, and the first pass that shows it.
MUTATIONS = [
    *((bug, direction, "exact") for bug in EVERYWHERE for direction in OUTPUTS),
    *((bug, direction, "exact") for bug in ("flipped_filter", "transposed_filter") for direction in ("fprop", "dgrad")),
    ("lost_last_channel", "fprop", "exact"),
    ("rows_wrap_round", "fprop", "exact"),
    ("edge_repeated", "wgrad", "exact"),
    ("first_groups_channels", "wgrad", "exact"),
    ("bias_of_first_group", "fprop", "exact"),
    ("untouched_pixels_unwritten", "dgrad", "exact"),
    *(("summed_in_bf16", direction, "realistic") for direction in OUTPUTS),
]


@pytest.fixture
def run(run_on, device):
    def run(bug, direction, *more):
        output, *grid, block = OUTPUTS[direction]
        return run_on(
            device,
            *(f"kernel.params.bug={BUGS.index(bug)}", f"kernel.params.written={'xwy'.index(output)}"),
            *(f"tensors.{output}.role=output", f"kernel.grid={grid[::-1]}", f"kernel.block={block}"),
            *["verify.conv.bias=shift"] * (direction == "fprop"),
            *("timing=none", *more),
            file=HERE / "conv.yaml",
        )

    return run


def test_every_bug_in_the_kernel_is_tried():
    assert {bug for bug, _, _ in MUTATIONS} == set(BUGS) - {"none"}


@pytest.mark.parametrize("direction", OUTPUTS)
def test_the_kernel_without_a_bug_passes(run, direction):
    outcome = run("none", direction, "verify.references=[device,host]")
    assert (outcome.status, outcome.warnings) == ("passed", []), outcome.message


@pytest.mark.parametrize(("bug", "direction", "shown_by"), MUTATIONS)
def test_a_bug_is_caught(run, bug, direction, shown_by):
    outcome = run(bug, direction, "verify.thorough=none")
    assert outcome.status == "incorrect", outcome.message
    assert f"({shown_by} pass" in outcome.message


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("problem.stride=1", r"verify.conv.y: y has shape \[2, 3, 7, 6\].*it needs \[2, 5, 7, 6\]"),
        ("verify.conv.w=filters", "verify.conv.w: there is no tensor filters"),
        ("tensors.x.role=output", "one tensor must have role output"),
        ("tensors.w.extent=[6,36]", r"Give it the extent \[k, r, s, c / groups\]"),
    ],
)
def test_a_claim_that_does_not_fit_the_tensors_is_named(run, words, message):
    with pytest.raises(ConfigError, match=message):
        run("none", "fprop", words)
