"""Bias, activations, gating, scales and groups, in each family of kernels."""

import numpy as np
import pytest

import pipeline
from pipeline.compiler.compile import compile_kernel
from pipeline.config.request import load_request
from pipeline.errors import ConfigError, InvalidProblem, NotSupported
from pipeline.operations.plan import plan_case

from .cases import A100, H100, tile, words

BIAS, GATED, BETA = "problem.with_bias=true", "problem.gated=true", "problem.alpha=0.5 problem.beta=-2"
RELU, GELU, TANH, SILU = (f"problem.activation={name}" for name in ("relu", "gelu", "gelu_tanh", "silu"))
TENSOR, ROW, BLOCK = (f"tensors=e4m3 problem.scaling={name}" for name in ("tensor", "row", "block"))
GROUPS = "problem.groups=5"


def case(shape, *settings, layouts="rcr", kernel="gemm_hopper", **tunables):
    return [f"kernel={kernel}", *words(shape, layouts, " ".join(settings), **tunables)[1:]]


def swapped(m, n, **tunables):
    return tile(m, n, swap=True, **tunables)


# The host has 4 SMs, so each block takes several of these tiles.
HOPPER = {
    "bias in held boxes": case((300, 600, 130), BIAS, TANH, **tile(128, 256, cluster_m=2)),
    "long turns": case((300, 512, 800), GATED, SILU, BIAS, **tile(128, 256)),
    "long turns with tails": case((600, 128, 3000), GELU, BETA, **tile(128, 128, schedule="stream_k")),
    "bias down the rows": case((5, 301, 200), BIAS, GELU, BETA, "tensors.C.dtype=f32", **swapped(24, 8)),
    "bias after a split": case((70, 90, 700), BIAS, RELU, "problem.batch=2", split_k=2, schedule="split_cluster"),
    "integers with a bias": case((70, 50, 100), "tensors=s8", BIAS, RELU, "problem.alpha=0.25"),
    "gated boxes": case((300, 592, 130), GATED, SILU, BIAS, BETA, **tile(128, 224, cluster_m=2)),
    "gated rows": case((100, 400, 130), GATED, TANH, BIAS, "problem.batch=2", **swapped(128, 48, cluster_n=2)),
    "gated split": case((60, 96, 700), GATED, SILU, layouts="rrc", **tile(64, 64, schedule="split_cluster", split_k=2)),
    "gated short tiles": case((3, 208, 200), GATED, SILU, BETA, **swapped(48, 8)),
    "one scale": case((70, 72, 200), TENSOR, "problem.fast_accumulation=true", "problem.alpha=2"),
    "row scales": case((200, 150, 300), ROW, BIAS, "problem.batch=2", **tile(128, 80)),
    "block scales": case((300, 300, 300), BLOCK, **tile(256, 128, cluster_m=2)),
    "tiles across blocks": case((130, 400, 300), BLOCK, "tensors.A_scale.layout=row_major", **tile(128, 160)),
    "block scales down the rows": case(
        (20, 300, 900), BLOCK, BIAS, **swapped(64, 24, schedule="split_cluster", split_k=2)
    ),
    "gated block scales": case((70, 576, 300), BLOCK, GATED, SILU, **tile(64, 128)),
    "groups": case((500, 300, 130), GROUPS, kernel="gemm_hopper"),
    "large groups": case((1100, 264, 130), "problem.groups=2", BIAS, SILU),
    "groups of few rows": case((20, 72, 130), "problem.groups=40", "tensors=f16", layouts="crc"),
    "ragged rows": case((400, 200, 130), GROUPS, BIAS, BETA, layouts="rrr", **tile(128, 64, cluster_n=2)),
    "gated groups": case((300, 272, 130), GROUPS, GATED, SILU, BIAS, "tensors.bias.batch=5"),
    "block-scaled groups": case((200, 272, 300), GROUPS, BLOCK, GATED, SILU),
}
TILED = {
    "simt bias": case((35, 50, 40), "tensors=f64", BIAS, GELU, BETA, layouts="ccc", kernel="gemm_simt"),
    "simt everything": case((70, 300, 300), GROUPS, BLOCK, GATED, SILU, BIAS, kernel="gemm_grouped"),
    "mma bias": case((70, 72, 80), BIAS, TANH, BETA, "problem.batch=2", kernel="gemm_multistage"),
    "mma gated": case((70, 66, 160), ROW, GATED, RELU, kernel="gemm_multistage", split_k=2),
    "mma groups": case((152, 72, 80), GROUPS, layouts="crc", kernel="gemm_multistage"),
    "mma block scales": case((70, 144, 400), GROUPS, BLOCK, kernel="gemm_multistage", tile_k=64),
    "widened groups": case((70, 40, 44), "tensors=f32", GROUPS, BIAS, GELU, kernel="gemm_multistage"),
    "gemv bias": case((50, 3, 600), BIAS, TANH, BETA, "problem.batch=2", kernel="gemv"),
    "gemv of 7 rows": case((7, 46, 600), GATED, TANH, BIAS, "problem.batch=2", kernel="gemv"),
    "gemv gated, one row": case((1, 46, 600), GATED, SILU, BIAS, BETA, kernel="gemv"),
    "gemv gated": case((2, 46, 600), GATED, SILU, BIAS, BETA, kernel="gemv"),
    "sliced block scales": case((40, 144, 300), BLOCK, BIAS, kernel="gemm_sliced_k"),
}


@pytest.mark.parametrize("name", HOPPER | TILED)
def test_every_path_gives_the_reference_result(device, run_on, name):
    if (name in HOPPER or "widened" in name) and not device.facts.has_wgmma:
        pytest.skip("needs a Hopper GPU")
    outcome = run_on(device, *(HOPPER | TILED)[name], "timing=none", "verify.repeats=1")
    assert outcome.status == "passed", outcome.message
    assert not outcome.warnings


def plan(overrides, facts=H100):
    return plan_case(load_request(None, overrides).base, facts)


def test_the_result_is_the_definition_on_data_of_ones_own(tmp_path):
    """Worked out here one element at a time, so that kernel and references cannot share a misreading."""
    m, n, k, ends = 5, 272, 130, [2, 2, 5]
    random = np.random.default_rng(0)
    a, b = random.integers(-2, 3, (m, k)), random.integers(-2, 3, (3, k, n))
    a_scale, b_scale = random.integers(1, 9, (m, 2)) / 8, random.integers(1, 9, (3, 2, 3)) / 8
    c, bias = random.integers(-4, 5, (m, n)), random.integers(-4, 5, n)
    inputs = {"A": a, "B": b, "C": c, "bias": bias, "A_scale": a_scale, "B_scale": b_scale, "offsets": ends}
    settings = case(
        (m, n, k), "problem.groups=3", BLOCK, GATED, SILU, BIAS, BETA, "tensors.C.dtype=f32", kernel="gemm_grouped"
    )
    checks = ["device=host", "timing=none", "verify.references=[host,device]", "verify.thorough=none"]

    def linear(i, j):
        group = next(group for group, end in enumerate(ends) if i < end)
        terms = (a[i, s] * a_scale[i, s // 128] * b[group, s, j] * b_scale[group, s // 128, j // 128] for s in range(k))
        return 0.5 * sum(terms) - 2 * c[i, j] + bias[j]

    gates, values = ([[linear(i, j + first) for j in range(n // 2)] for i in range(m)] for first in (0, n // 2))
    truth = gates / (1 + np.exp(-np.array(gates))) * values
    with pipeline.run(None, [*settings, *checks, f"output.path={tmp_path}/r.h5"], inputs=inputs) as results:
        (found,) = results
        assert found.row["status"] == "passed"
        np.testing.assert_allclose(found.tensors["D"], truth, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("init", ["{kind:constant,value:7}", "{kind:sequential,start:40,delta:-5}"])
def test_offsets_that_fall_or_miss_m_are_refused_and_still_keep_the_kernel_in_bounds(host, run_on, init):
    settings = [*HOPPER["groups of few rows"], f"tensors.offsets.init={init}", "timing=none"]
    with pytest.raises(ConfigError, match=r"tensors\.offsets\.init: .* m = 20"):
        run_on(host, *settings)
    assert run_on(host, *settings, "verify=none").status == "not_verified"


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        (f"{GATED} problem.n=31", InvalidProblem, r"problem\.n: .* even"),
        ("problem.scaling=row", InvalidProblem, r"problem\.scaling: this is for fp8"),
        ("problem.activation=swish", ConfigError, r"problem\.activation"),
        (f"{RELU} tensors=cf32", InvalidProblem, "for real types"),
        ("tensors.bias.dtype=f32", ConfigError, r"tensors\.bias: .* problem\.with_bias=true"),
        (f"{BIAS} tensors.bias.batch=3", ConfigError, r"tensors\.bias: .* batch of 3"),
        ("kernel=gemm_grouped problem.groups=0", ConfigError, r"problem\.groups: 0"),
        ("kernel=gemm_grouped problem.batch=2", InvalidProblem, r"problem\.batch"),
        (
            "kernel=gemm_grouped kernel.params.schedule=split_cluster kernel.params.split_k=2",
            NotSupported,
            "only the schedules persistent and stream_k",
        ),
        (f"kernel=gemm_hopper {GATED} problem.n=100", NotSupported, r"multiple of 16\. Use kernel=gemm"),
        (f"kernel=cublas {SILU}", NotSupported, "no epilogue for silu"),
    ],
)
def test_a_problem_that_makes_no_sense_is_refused_by_name(settings, error, message):
    with pytest.raises(error, match=message):
        plan(settings.split())


@pytest.mark.parametrize(
    ("settings", "name", "computes"),
    [
        (f"{BIAS} {TANH}", "cublas", ""),
        (BLOCK, "cublas", ""),
        (f"{GATED} {SILU}", "cublas", "the plain product only"),
        (f"{BLOCK} {GELU}", "cublas", "the scaled product only"),
        ("kernel=gemm_grouped", "torch", ""),
        (f"kernel=gemm_grouped {BLOCK}", "torch", "the plain product only"),
    ],
)
def test_a_library_that_lacks_the_fusion_computes_less_and_says_so(settings, name, computes):
    (baseline,) = plan(settings.split()).baselines
    assert (baseline.subject.name, baseline.computes) == (name, computes)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "settings",
    [
        f"{BIAS} {TANH}",
        f"{BIAS} {RELU} tensors=f16",
        f"{GATED} {SILU}",
        TENSOR,
        f"{ROW} {BIAS}",
        BLOCK,
        f"{BLOCK} {GELU}",
        GROUPS,
        f"{GROUPS} {BLOCK}",
    ],
)
def test_the_usual_baseline_is_verified_and_raced(gpu, run_on, settings):
    outcome = run_on(gpu, *settings.split(), "problem.k=640", "problem.n=384", "timing.samples=3")
    name = "torch" if GROUPS in settings else "cublas"
    assert outcome.status == "passed", outcome.message
    assert outcome.metrics[f"baselines.{name}.status"] == "passed", outcome.timing[f"baselines.{name}"]


@pytest.mark.parametrize(
    ("settings", "facts"),
    [(f"{BIAS} {TANH}", H100), (BLOCK, H100), (f"problem.groups=8 {GATED} {SILU}", H100), (f"{GROUPS} {BIAS}", A100)],
)
def test_a_large_problem_is_one_launch_that_spills_nothing(settings, facts):
    (launch,) = plan([*(f"problem.{side}=4096" for side in "mnk"), *settings.split()], facts).subject.launches
    assert compile_kernel(launch.build, facts).resources.spill_bytes == 0


@pytest.mark.parametrize(("settings", "steps"), [(f"{GATED} {SILU}", "3"), (f"{BIAS} {TANH}", "3"), (RELU, "0")])
def test_only_a_smooth_activation_gets_long_turns(settings, steps):
    (launch,) = plan(case((4096, 8192, 4096), settings, **tile(128, 256))).subject.launches
    assert dict(launch.build.defines)["LONG_TURN"] == steps


@pytest.mark.parametrize("name", ["long turns", "long turns with tails"])
def test_the_cases_for_long_turns_take_them_on_the_host(host, name):
    assert int(dict(plan(HOPPER[name], host.facts).subject.launches[-1].build.defines)["LONG_TURN"]) > 1


@pytest.mark.parametrize(("rows", "swap"), [(100, True), (1000, False)])
def test_only_large_groups_take_whole_tiles(rows, swap):
    assert plan(case((8 * rows, 4096, 4096), "problem.groups=8")).subject.params["swap"] == swap
