"""The variants that grouped problems get, and the tails that the Hopper kernel works out from their offsets."""

import pytest

from .cases import tile, words

TAILS = {"schedule": "stream_k"}
SILU = "problem.activation=silu"


@pytest.fixture
def verified(device, run_on):
    if not device.facts.has_wgmma:
        pytest.skip("needs a Hopper GPU")

    def check(rows, n, k, *settings, **tunables):
        routing = f"problem.groups={len(rows)}", f"tensors.offsets.init={{kind:offsets,value:'{rows}'}}"
        case = words((sum(rows), n, k), "rcr", " ".join(settings), **tunables)
        outcome = run_on(device, *case, *routing, "timing=none", "verify.thorough=none", "verify.repeats=2")
        assert outcome.status == "passed", outcome.message
        assert not outcome.warnings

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
