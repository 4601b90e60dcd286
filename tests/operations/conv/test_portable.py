"""conv2d_tiled and conv2d_direct, against both references and against PyTorch."""

from pathlib import Path

import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.errors import ConfigError

from ..gemm.cases import A100
from .cases import DIRECTIONS, planned, words

WINDOW = "pad=[2,1] stride=[2,3] dilation=[2,1]"
CASES = {
    "by vectors": lambda way: words((2, 9, 8, 16, 32, 3, 2), way, f"{WINDOW} groups=2", "conv2d_tiled", vectorize=True),
    "split sums": lambda way: words((2, 9, 8, 7, 5, 3, 4), way, f"{WINDOW} tensors=s8", "conv2d_tiled", split_k=3),
    "depthwise": lambda way: words((2, 9, 8, 5, 10, 3, 3), way, f"{WINDOW} groups=5", tile_m=2, tile_n=2, split_k=2),
}


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("name", CASES)
def test_each_path_gives_the_result_of_both_references(run_on, device, name, direction):
    outcome = run_on(device, *CASES[name](direction), "timing=none", "verify.references=[device,host]")
    assert outcome.status == "passed", outcome.message


@pytest.fixture
def agreement(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return pytest.importorskip("conv_agreement")


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_random_problems_agree_with_pytorch(agreement, device_kind, direction):
    found = agreement.verdicts(direction, 4, 0, [f"device={device_kind}"])
    assert sum(count for verdict, count in found.items() if verdict.startswith("agree")) == 4, found


def test_the_comparison_with_pytorch_can_fail(agreement, monkeypatch):
    monkeypatch.setitem(agreement.ACTIVATIONS, "none", lambda sums: 1.02 * sums)
    assert agreement.verdicts("dgrad", 1, 0, ["device=host"]) == {"differ": 1}


@pytest.mark.parametrize(("groups", "kernel"), [(1, "conv2d_tiled"), (256, "conv2d_direct")])
def test_a_large_layer_compiles_for_an_older_card_without_spilling(groups, kernel):
    subject = planned(words((32, 28, 28, 256, 256, 3, 3), settings=f"pad=1 groups={groups}"), A100).subject
    assert subject.name == kernel
    assert compile_kernel(subject.launches[0].build, A100).resources.spill_bytes == 0


def test_a_tunable_that_no_kernel_has_is_named():
    with pytest.raises(ConfigError, match=r"kernel.params.tile_mm: .*Did you mean tile_m"):
        planned(words((1, 4, 4, 4, 4, 1, 1), tile_mm=4), A100)
