"""conv2d_hopper: each of its paths at a small size on both devices, and real layers on a GPU."""

import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.errors import ConfigError, NotSupported

from ..gemm.cases import A100, H100, tile
from .cases import DIRECTIONS, planned, words

WINDOW = "pad=[2,1] stride=[2,3] dilation=[2,1]"
STEM = "pad=3 stride=2"
SCALED = "alpha=2 beta=-3"


def hopper(shape, direction, settings="", **tunables):
    return words(shape, direction, settings, "conv2d_hopper", **tunables)


CASES = {
    **{f"{way}, every option": hopper((2, 11, 10, 72, 40, 3, 2), way, f"{WINDOW} {SCALED}") for way in DIRECTIONS},
    **{f"{way}, folded": hopper((2, 17, 14, 3, 24, 7, 7), way, STEM) for way in DIRECTIONS},
    **{f"{way}, tf32": hopper((2, 7, 6, 36, 21, 2, 3), way, "pad=1 tensors=tf32") for way in DIRECTIONS},
    "fprop, shared patches": hopper(
        (3, 13, 12, 64, 136, 3, 3), "fprop", "pad=1 with_bias=true activation=relu", **tile(128, 64, cluster_n=2)
    ),
    "fprop, a step past the last tap": hopper((1, 9, 9, 64, 64, 3, 3), "fprop", **tile(64, 56, swap=True, tile_k=128)),
    "dgrad, shared filters": hopper((3, 11, 12, 64, 128, 3, 3), "dgrad", "pad=1", **tile(64, 64, cluster_m=2)),
    "dgrad, held boxes": hopper((3, 16, 15, 128, 64, 3, 3), "dgrad", "pad=1 stride=2", **tile(128, 128)),
    "dgrad, phases stored by TMA": hopper(
        (3, 12, 18, 136, 64, 3, 3), "dgrad", f"pad=1 stride=[2,3] {SCALED}", **tile(128, 128)
    ),
    "dgrad, a tile for each phase": hopper((1, 10, 10, 64, 128, 3, 3), "dgrad", "pad=1 stride=2", **tile(128, 128)),
    "dgrad, split phases": hopper((1, 10, 10, 24, 136, 2, 2), "dgrad", "stride=2 tensors=tf32", split_k=2),
    "dgrad, phases with no tap": hopper((2, 8, 7, 24, 72, 1, 1), "dgrad", "stride=2", epilogue="direct"),
    "dgrad, phases of one pixel": hopper((1, 2, 2, 64, 8, 2, 2), "dgrad", f"stride=2 {SCALED}"),
    "dgrad, one channel": hopper((2, 9, 9, 1, 8, 3, 3), "dgrad", "stride=2 dilation=[1,2]", tile_n=32),
    "fprop, half lines": hopper((2, 9, 8, 160, 48, 3, 3), "fprop", "pad=1", tile_k=96),
    "dgrad, half lines": hopper((2, 9, 8, 72, 88, 3, 3), "dgrad", "pad=1 stride=2", tile_k=32),
    "wgrad, half lines": hopper((2, 9, 8, 96, 72, 3, 3), "wgrad", "pad=1", **tile(128, 160)),
    "wgrad, half lines swapped": hopper((2, 9, 8, 32, 32, 3, 3), "wgrad", "pad=1", swap=True, cluster_n=2),
    "wgrad, split": hopper((3, 12, 12, 64, 64, 1, 3), "wgrad", "pad=[0,1] tensors=f16", split_k=3, tile_k=64),
    "wgrad, a plain GEMM": hopper((2, 9, 9, 40, 24, 1, 1), "wgrad"),
}
LAYERS = {
    "3 x 3": ((16, 28, 28, 128, 128, 3, 3), "pad=1"),
    "3 x 3, strided": ((16, 28, 28, 256, 256, 3, 3), "pad=1 stride=2"),
    "1 x 1, strided": ((8, 56, 56, 256, 512, 1, 1), "stride=2"),
    "96 channels": ((8, 40, 40, 96, 160, 3, 3), "pad=1"),
    "first": ((8, 224, 224, 3, 64, 7, 7), STEM),
}


@pytest.fixture
def verify(run_on):
    def check(device, overrides):
        if not device.facts.has_wgmma:
            pytest.skip("needs a Hopper GPU")
        outcome = run_on(device, *overrides, "timing=none", "verify.thorough=none", "verify=device")
        assert outcome.status == "passed", outcome.message

    return check


@pytest.mark.parametrize("name", CASES)
def test_each_path_gives_the_references_result(verify, device, name):
    verify(device, CASES[name])


@pytest.mark.gpu
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_real_layer_is_right(verify, gpu, name, direction):
    shape, settings = LAYERS[name]
    verify(gpu, hopper(shape, direction, settings))


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_real_layer_is_one_launch_with_no_local_memory(direction):
    shape, settings = LAYERS["3 x 3, strided"]
    (launch,) = planned(hopper(shape, direction, settings), H100).subject.launches
    binary = compile_kernel(launch.build, H100)
    assert binary.resources.spill_bytes == 0
    assert ".local" not in binary.code["ptx"].read_text()


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_first_layer_is_folded_with_no_buffer_of_patches(direction):
    shape, settings = LAYERS["first"]
    plan = planned(hopper(shape, direction, settings), H100)
    copies = {each.spec.name: each.spec.size for each in plan.subject.workspace}
    assert plan.subject.params["fold"]
    assert copies["workspace_X"] < 1.5 * plan.tensors["X"].spec.size


@pytest.mark.parametrize("direction", ["fprop", "dgrad"])
def test_a_step_of_channels_takes_every_tap_before_the_next(direction):
    (launch,) = planned(hopper((8, 32, 32, 512, 512, 3, 3), direction, "pad=1", tile_k=64), H100).subject.launches
    assert dict(launch.build.defines)["CHANNELS_AT_ONCE"] == "64"


@pytest.mark.parametrize("shape", [(64, 28, 28, 128, 512, 1, 1), (64, 14, 14, 256, 256, 3, 3)])
def test_a_deep_wgrad_is_split_evenly_and_not_into_tails(shape):
    params = planned(hopper(shape, "wgrad", f"pad={shape[-1] // 2}"), H100).subject.params
    assert params["schedule"] == "split_workspace"


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_96_channels_are_not_padded_to_128(direction):
    (launch,) = planned(hopper((16, 56, 56, 96, 96, 3, 3), direction, "pad=1"), H100).subject.launches
    assert dict(launch.build.defines)["CHANNELS"] == "96"


@pytest.mark.parametrize(
    ("direction", "settings", "tunables", "reason"),
    [
        ("fprop", "groups=2", {}, "takes one group"),
        ("fprop", "tensors=f32", {}, "inputs of bf16 or f16 or tf32"),
        ("fprop", "stride=9", {}, "a stride of up to 8"),
        ("fprop", "pad=128", {}, "within 127 pixels"),
        ("fprop", "dilation=2", {"fold": True}, "fold needs a dilation of 1"),
        ("fprop", "", {"tile_n": 12}, "^conv2d_hopper: tile_m and tile_n must be multiples of 8"),
        ("dgrad", "stride=2", {"swap": True}, "a strided dgrad needs swap=false"),
        ("dgrad", "stride=2", {"split_k": 2}, "unequal taps needs split_k=1"),
        ("fprop", "", {"realign": "A"}, "realign must be none"),
        ("dgrad", "", {"tile_k": 128}, "tile_k must divide 64"),
        ("wgrad", "", {"swap": False, "tile_n": 96}, "a tile_n that is a multiple of 64"),
    ],
)
def test_what_it_cannot_do_is_refused_with_the_reason(direction, settings, tunables, reason):
    with pytest.raises(NotSupported, match=reason):
        planned(hopper((2, 20, 20, 64, 64, 3, 3), direction, settings, **tunables), H100)


@pytest.mark.parametrize(
    ("settings", "tunables", "kernel"),
    [
        ("", {}, "conv2d_hopper"),
        ("", {"tile_m": 64}, "conv2d_hopper"),
        ("", {"warp_m": 32}, "conv2d_tiled"),
        ("stride=9", {}, "conv2d_tiled"),
        ("tensors=f32", {}, "conv2d_tiled"),
        ("groups=64", {}, "conv2d_direct"),
    ],
)
def test_conv2d_takes_it_where_it_applies(settings, tunables, kernel):
    assert planned(words((2, 20, 20, 64, 64, 3, 3), settings=settings, **tunables), H100).subject.name == kernel


def test_tunables_of_two_kernels_are_refused():
    with pytest.raises(ConfigError, match="no one kernel of conv2d has all of fold, warp_m"):
        planned(words((2, 20, 20, 64, 64, 3, 3), fold=False, warp_m=32), H100)


def test_an_older_card_is_refused():
    with pytest.raises(NotSupported, match=r"compute capability 9\.0"):
        planned(hopper((2, 20, 20, 64, 64, 3, 3), "fprop"), A100)


@pytest.mark.parametrize("name", ["fold", "swap", "schedule", "split_k", "tile_n", "tile_k", "realign"])
@pytest.mark.parametrize("direction", ["dgrad", "wgrad"])
def test_a_tunable_of_the_wrong_kind_is_named(direction, name):
    with pytest.raises(ConfigError, match=f"kernel.params.{name}: "):
        planned(hopper((2, 20, 20, 64, 64, 3, 3), direction, "stride=2", **{name: "wide"}), H100)
