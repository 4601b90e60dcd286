"""The variants that grouped problems get, and the tails that the Hopper kernel works out from their offsets."""

from dataclasses import replace

import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.config.request import load_request
from pipeline.operations.plan import plan_case

from .cases import H100, tile, words

TAILS = {"schedule": "stream_k"}
SILU = "problem.activation=silu"


@pytest.fixture
def verified(passes_on_hopper):
    def check(rows, n, k, *settings, **tunables):
        routing = f"problem.groups={len(rows)}", f"tensors.offsets.init={{kind:offsets,value:'{rows}'}}"
        case = words((sum(rows), n, k), "rcr", " ".join(settings), **tunables)
        passes_on_hopper(*case, *routing, "verify.thorough=none", "verify.repeats=2")

    return check


# A group here is one tile, and the host has 4 SMs.
@pytest.mark.parametrize("busy_groups", [1, 3, 4, 5, 6])
def test_a_last_wave_of_any_size_is_shared_out(verified, busy_groups):
    rows = [0, *(5 * group + 3 for group in range(busy_groups)), *[0] * (6 - busy_groups)]
    verified(rows, 64, 4000, **tile(64, 32, swap=True, tile_k=64, **TAILS))


@pytest.mark.parametrize(
    ("settings", "tunables"),
    [
        ("", tile(128, 128, swap=True, cluster_m=2)),
        (f"{SILU} problem.gated=true problem.with_bias=true problem.beta=1", tile(128, 128, swap=False)),
        ("tensors=e4m3 problem.scaling=block", tile(128, 128, swap=False)),
        ("", {"any_m": True}),
    ],
    ids=["cluster", "fused", "block scales", "any m"],
)
def test_tails_combine_with_the_rest(verified, settings, tunables):
    verified([150, 0, 30, 70, 5], 128, 4096, settings, **tunables | TAILS)


def test_a_wide_tile_is_multiplied_at_every_width(verified):
    verified([16 * steps - 3 * (steps % 3) for steps in range(1, 18)], 64, 128, **tile(64, 256, swap=True))


def planned(rows, k=4096, settings="", facts=H100):
    case = words((8 * rows, 4096, k), "rcr", f"problem.groups=8 {settings}")
    return plan_case(load_request(None, case).base, facts).subject


@pytest.mark.parametrize(
    ("rows", "k", "schedule"),
    [(16, 8192, "persistent"), (300, 1024, "persistent"), (300, 8192, "stream_k"), (2000, 8192, "stream_k")],
)
def test_only_long_products_that_keep_the_tensor_cores_busy_get_tails(rows, k, schedule):
    assert planned(rows, k).params["schedule"] == schedule


@pytest.mark.parametrize("rows", [1, 10, 25, 60])
def test_small_groups_read_their_matrix_in_runs_of_two_lines_or_more(rows):
    params = planned(rows).params
    assert params["swap"]
    assert params["tile_k"] >= 128
    assert params["tile_n"] >= 2 * rows


def test_faster_memory_keeps_tall_tiles_for_groups_of_middling_size():
    cards = H100, replace(H100, bandwidth=4.8e12)
    assert [planned(50, facts=each).params["tile_m"] for each in cards] == [64, 128]


@pytest.mark.parametrize("rows", [300, 2000])
def test_tails_cost_no_spills(rows):
    (launch,) = planned(rows, 8192, f"{SILU} problem.gated=true").launches
    assert int(dict(launch.build.defines)["TAILS"]) > 0
    assert compile_kernel(launch.build, H100).resources.spill_bytes == 0
