"""The wgmma GEMM: verified on a Hopper GPU, and at small sizes on the host."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.compiler import nvrtc
from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.cubin import compile_cubin
from pipeline.compiler.sources import source_files
from pipeline.config.request import load_request
from pipeline.device.launch import Resident, TensorMap
from pipeline.errors import ConfigError, NotSupported
from pipeline.operations.gemm.choose import plan_builtin
from pipeline.operations.gemm.hopper import plan as hopper
from pipeline.operations.gemm.hopper.choice import ranked_variants
from pipeline.operations.gemm.hopper.tunables import tunables_of
from pipeline.operations.gemm.hopper.variant import EPILOGUES, SCHEDULES
from pipeline.operations.gemm.hopper.view import View
from pipeline.operations.plan import plan_case

from .cases import A100, H100, SPARSE, tile, words

INPUTS = ("f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8")


def problem_of(overrides):
    plain = [word for word in overrides if word != "kernel=gemm_hopper" and not word.startswith("kernel.params")]
    return plan_case(load_request(None, plain).base, H100).operation.problem


def planned(shape, layouts="rcr", extra="", **tunables):
    return hopper.plan(problem_of(words(shape, layouts, extra)), H100, tunables)


SCALED = "problem.alpha=2 problem.beta=-3"
CASES = {
    "held boxes": words((3000, 2600, 320), **tile(128, 256, cluster_m=2)),
    "more held boxes than steps": words((3000, 2600, 64), "rrr", **tile(128, 216)),
    "transposed boxes": words((2600, 3000, 200), "ccc", SCALED, **tile(192, 152, cluster_n=2)),
    "four sharers": words((700, 900, 300), "crr", **tile(256, 96, cluster_m=2, cluster_n=2)),
    "lines that split sectors": words((1536, 536, 1792), "crc"),
    "staggered": words((1000, 4608, 640), **tile(256, 144)),
    "staggered among three": words((1500, 2400, 448), "crc", **tile(192, 152, cluster_n=2)),
    "fp8 promoted in halves": words((2100, 2600, 1400), "rcr", "tensors=e4m3 problem.scaling=block", **tile(128, 192)),
    "a realigned operand": words((40, 6000, 1500), "crc", SCALED, realign="A"),
    "short steps": words((256, 1024, 1024), **tile(128, 64)),
    "short tiles": words((3, 1001, 1024), **tile(24, 8, swap=True)),
    "stream_k": words((2304, 2048, 2048), **tile(128, 256, cluster_m=2, schedule="stream_k")),
    "stream_k in one wave": words((200, 100, 9000), "rcr", SCALED, **tile(64, 56, schedule="stream_k")),
    "cluster split": words((300, 200, 1100), **tile(128, 96, cluster_m=2, schedule="split_cluster", split_k=3)),
    "workspace split": words((130, 16, 40000), "ccc", **tile(64, 16, schedule="split_workspace", split_k=20)),
    "odd strides": words((35, 701, 333), "ccc", "problem.batch=3"),
    "odd strides in lines": words((333, 701, 130), "crr", SCALED),
    "padded strides": words((100, 100, 100), "rcr", "tensors.A.stride=104 tensors.B.stride=101 tensors.C.stride=108"),
    "one element": words((1, 1, 1)),
    "f16 sums": words((260, 200, 512), "rrr", "tensors=f16 problem.accumulator=f16", split_k=2),
    "f32 result": words((2000, 2100, 128), "rcr", f"tensors.C.dtype=f32 {SCALED}", **tile(128, 128)),
    "fp8": words((300, 200, 2000), "crc", "tensors=e4m3 tensors.B.dtype=e5m2"),
    "fast fp8 into fp8": words(
        (300, 208, 256), "rcr", "tensors=e4m3 tensors.C.dtype=e4m3 problem.fast_accumulation=true"
    ),
    "parked fp8": words((2100, 2600, 640), "rcr", "tensors=e4m3", **tile(256, 128, cluster_n=2)),
    "C through the ring": words((2104, 2600, 200), "rrr", SCALED, **tile(256, 168, cluster_n=2)),
    "C for owners alone": words((2304, 2048, 2048), "rcc", SCALED, **tile(128, 256, schedule="stream_k")),
    "integers": words((300, 200, 777), "rrr", f"tensors=s8 tensors.B.dtype=u8 {SCALED}"),
    "integers scaled into s8": words((300, 208, 512), "rcr", "tensors=s8 tensors.C.dtype=s8 problem.alpha=0.001"),
    "tf32": words((300, 200, 333), "crc", "tensors=tf32"),
    "sparse": words((520, 600, 1024), "rcr", f"{SPARSE} tensors=f16", **tile(256, 128, cluster_m=2)),
    "long sparse": words((300, 400, 4224), "rrr", SPARSE, **tile(256, 176, cluster_m=1, cluster_n=2)),
    "sparse with edges": words((100, 77, 352), "crc", f"{SPARSE} problem.batch=2 {SCALED}", **tile(64, 40, tile_k=64)),
}


# The host has 4 SMs, so these take the same paths there.
SMALL_CASES = {
    "held boxes": words((300, 600, 320), **tile(128, 256, cluster_m=2)),
    "more held boxes than steps": words((300, 600, 64), "rrr", **tile(128, 216)),
    "transposed boxes": words((400, 400, 200), "ccc", SCALED, **tile(192, 152, cluster_n=2)),
    "parked fp8": words((300, 600, 384), "rcr", "tensors=e4m3", **tile(256, 128, cluster_n=2)),
    "fp8 promoted ahead": words((200, 128, 1200), "rcr", "tensors=e4m3", **tile(256, 64)),
    "fp8 promoted in halves": words((130, 400, 700), "rcr", "tensors=e4m3 problem.scaling=block", **tile(128, 176)),
    "staggered": words((300, 300, 448), "crr", **tile(192, 152, cluster_n=2)),
    "staggered from the second step": words((200, 144, 128), "rcc", **tile(256, 144)),
    "parked with few steps": words((400, 400, 64), "rcr", SCALED, **tile(256, 192, stages=2)),
    "C through the ring": words((304, 400, 200), "rrr", SCALED, **tile(128, 168, cluster_n=2)),
    "C for owners alone": words((384, 128, 1536), "rcc", SCALED, **tile(64, 128, schedule="stream_k", tile_k=64)),
    "f32 C in one tile": words((100, 120, 64), "rcr", f"tensors.C.dtype=f32 {SCALED}", **tile(128, 64)),
    "one consumer": words((200, 136, 400), **tile(64, 64, tile_k=64, stages=3)),
    "four sharers": words((300, 300, 300), "crr", **tile(256, 96, cluster_m=2, cluster_n=2)),
    "short tiles": words((3, 301, 1024), **tile(24, 8, swap=True)),
    "stream_k": words((384, 128, 1536), **tile(64, 128, cluster_m=2, schedule="stream_k", tile_k=64)),
    "stub lines": words((8, 2100, 136), "ccc", SCALED),
    "a prefetched operand": words((20, 600, 200), **tile(16, 16, swap=True)),
    "stream_k in one wave": words((60, 50, 3000), "rcr", SCALED, **tile(64, 56, schedule="stream_k")),
    "cluster split": words((200, 100, 500), **tile(128, 96, cluster_m=2, schedule="split_cluster", split_k=3)),
    "workspace split": words((70, 16, 2000), "ccc", **tile(64, 16, schedule="split_workspace", split_k=2)),
    "odd strides": words((35, 101, 133), "ccc", "problem.batch=3"),
    "odd strides in lines": words((133, 301, 130), "crr", SCALED, **tile(64, 64)),
    "f16 sums": words((100, 64, 512), "rrr", "tensors=f16 problem.accumulator=f16", split_k=2),
    "f32 result": words((300, 300, 128), "rcr", f"tensors.C.dtype=f32 {SCALED}", **tile(128, 128)),
    "fp8": words((100, 72, 700), "crc", "tensors=e4m3 tensors.B.dtype=e5m2"),
    "fast fp8 into fp8": words(
        (100, 80, 256), "rcr", "tensors=e4m3 tensors.C.dtype=e4m3 problem.fast_accumulation=true"
    ),
    "integers": words((100, 72, 377), "rrr", f"tensors=s8 tensors.B.dtype=u8 {SCALED}"),
    "integers scaled into s8": words((100, 80, 256), "rcr", "tensors=s8 tensors.C.dtype=s8 problem.alpha=0.001"),
    "tf32": words((100, 72, 133), "crc", "tensors=tf32"),
    "tf32 through registers": words(
        (40, 520, 200), "rrr", f"tensors=tf32 {SCALED}", **tile(256, 24, swap=True, cluster_n=2)
    ),
    "half lines": words((200, 136, 400), "rcr", **tile(128, 80, tile_k=96, cluster_m=2)),
    "half a line a step": words((200, 136, 200), "rrr", "tensors=f16", **tile(48, 64, tile_k=32)),
    "half lines through registers": words((100, 72, 132), "ccr", "tensors=tf32", **tile(64, 80, tile_k=48)),
    "narrow lines across k": words((32, 16, 300), "crr", **tile(64, 16, cluster_m=2, realign="none")),
    "narrow lines, part empty": words((8, 24, 300), "crr", **tile(64, 24, realign="none")),
    "A realigned": words((40, 304, 200), "crr", SCALED, realign="A", swap=True),
    "B realigned": words((304, 72, 200), "rcr", "tensors=tf32", realign="B"),
    "C too large to hold": words((300, 300, 100), "rcr", f"tensors.C.dtype=f32 {SCALED}", **tile(128, 256)),
    "sparse": words((520, 200, 512), "rcr", f"{SPARSE} tensors=f16", **tile(256, 128, cluster_m=2)),
    "long sparse": words((64, 150, 4224), "rrr", SPARSE, **tile(64, 72, tile_k=64, cluster_m=1, cluster_n=2)),
} | {name: CASES[name] for name in ("padded strides", "one element", "sparse with edges")}


@pytest.fixture
def verified(device, run_on):
    if not device.facts.has_wgmma:
        pytest.skip("needs a Hopper GPU")
    is_gpu = device.facts.is_gpu
    settings = "timing.samples=3 timing.baseline=false verify=device" if is_gpu else "timing=none verify.thorough=none"

    def check(overrides):
        outcome = run_on(device, *overrides, *settings.split())
        assert outcome.status == "passed", f"{' '.join(overrides)}: {outcome.message}"
        assert not is_gpu or outcome.metrics["deterministic"]

    return check


@pytest.mark.parametrize("name", SMALL_CASES)
def test_every_path_gives_the_reference_result_at_a_small_size(verified, name):
    verified(SMALL_CASES[name])


@pytest.mark.gpu
@pytest.mark.parametrize("device_kind", ["cuda"], indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_every_path_gives_the_reference_result_every_time(verified, name):
    verified(CASES[name])


def test_the_small_cases_take_every_schedule_epilogue_and_type_on_the_host(host):
    kernels = [plan_case(load_request(None, case).base, host.facts).subject for case in SMALL_CASES.values()]
    builds = [dict(kernel.launches[-1].build.defines) for kernel in kernels]
    assert {kernel.params["schedule"] for kernel in kernels} == set(SCHEDULES)
    assert {kernel.params["epilogue"] for kernel in kernels} == set(EPILOGUES)
    assert {build[side] for build in builds for side in ("A_TYPE", "B_TYPE")} == set(INPUTS)
    assert {build["ACCUMULATOR"] for build in builds} == {"f32", "f16", "s32"}
    assert {build["CONSUMERS"] for build in builds} == {"1", "2", "3"}
    switches = "HOLDS_C HELD_BOXES RUN_BYTES RUNS_AHEAD PROMOTE SPARSE E_ORDERED ONE_TILE_EACH TAILS D_TRANSPOSED"
    phases = "PROMOTES_AHEAD", "STAGGERED_STEPS"
    for switch in (*switches.split(), "A_TRANSPOSED", "B_TRANSPOSED", "A_REPACKED", "B_REPACKED", *phases):
        assert {build[switch] == "0" for build in builds} == {False, True}, switch


@pytest.mark.parametrize("seed", range(8))
def test_any_variant_that_the_planner_offers_is_right(device, verified, seed):
    draw = random.Random(seed)
    shape = [draw.choice((1, 35, 64, 333, 1000, 2048) if device.facts.is_gpu else (1, 35, 64, 333)) for _ in "mnk"]
    layouts = "".join(draw.choices("rc", k=3))
    variants = ranked_variants(View.of(problem_of(words(shape, layouts))), device.facts, {})
    for variant in draw.sample(variants, 2 if device.facts.is_gpu else 1):
        verified(words(shape, layouts, **tunables_of(variant)))


@pytest.mark.parametrize(
    "name",
    ["held boxes", "stream_k", "cluster split", "workspace split", "f16 sums", "fp8", "integers", "tf32", "sparse"],
)
def test_kernels_compile_without_spilling(name):
    for launch in plan_case(load_request(None, CASES[name]).base, H100).subject.launches:
        binary = compile_kernel(launch.build, H100)
        assert binary.resources.spill_bytes == 0
        assert len(binary.parameters) == len(launch.args)


@pytest.mark.parametrize(
    "name", ["held boxes", "stream_k", "staggered", "staggered among three", "parked fp8", "fp8 promoted in halves"]
)
def test_ptxas_lets_the_wgmmas_overlap(monkeypatch, name):
    logs, run = [], nvrtc.run
    monkeypatch.setattr(nvrtc, "run", lambda *arguments: logs.append(output := run(*arguments)) or output)
    build = plan_case(load_request(None, CASES[name]).base, H100).subject.launches[-1].build
    compile_cubin(build, H100.arch, source_files(build))
    assert "ptxas" in logs[-1].log
    assert "serialized" not in logs[-1].log


@pytest.mark.parametrize(
    ("shape", "layouts", "swap", "prefetched"),
    [
        ((48, 8192, 4096), "rcr", False, "A"),
        ((48, 8192, 4096), "rcr", True, "B"),
        ((8192, 48, 4096), "ccc", False, "B"),
        ((48, 8192, 4096), "ccr", False, ""),
        ((48, 8192, 4099), "rcr", False, ""),
        ((48, 128, 4096), "rcr", False, ""),
        ((1024, 8192, 4096), "rcr", False, ""),
    ],
)
def test_only_a_narrow_operand_that_many_blocks_read_in_place_is_prefetched(shape, layouts, swap, prefetched):
    build = planned(shape, layouts, swap=swap).launches[-1].build
    assert "".join(name for name in "AB" if dict(build.defines)[f"{name}_PREFETCHED"] == "1") == prefetched
    assert ("bulk.prefetch" in compile_kernel(build, H100).code["ptx"].read_text()) == bool(prefetched)


@pytest.mark.parametrize(
    ("shape", "settings", "params", "giving_way"),
    [
        ((8192, 28672, 4096), "", {}, "BD"),
        ((8192, 28672, 8192), "", {}, ""),  # the panel is too large to stay
        ((1024, 14336, 4096), "", {}, ""),  # D stays, for whatever reads it next
        ((8192, 28672, 4096), "problem.beta=1", {}, ""),
        ((8192, 28672, 4096), "", {"any_m": True}, ""),
        ((8192, 28672, 4096), "", {"cluster_n": 2}, ""),
        ((64, 28672, 4096), "", {}, "B"),
    ],
)
def test_only_what_cannot_stay_in_l2_gives_way(shape, settings, params, giving_way):
    defines = dict(planned(shape, "rcr", settings, **tile(128, 256, **params)).launches[-1].build.defines)
    assert "".join(name for name in "ABD" if defines[f"{name}_EVICTION"] == "kFirst") == giving_way


def test_blocks_that_start_behind_a_copy_share_their_loads_by_multicast():
    params = planned((136, 2992, 5696), "ccr", "problem.beta=1").params
    assert (params["realign"], params["cluster_m"] * params["cluster_n"]) == ("A", 2)


def test_an_a_in_registers_counts_towards_the_widest_tile():
    with pytest.raises(NotSupported, match="do not fit in registers"):
        planned((4096, 4096, 512), "ccr", "tensors=tf32", **tile(192, 200))
    assert compile_kernel(planned((4096, 4096, 512), "ccr", "tensors=tf32", **tile(192, 192)).launches[0].build, H100)


SIZES = st.sampled_from([1, 7, 35, 64, 200, 1000, 4096, 7133, 50_000])


@settings(max_examples=40)
@given(SIZES, SIZES, SIZES, st.text("rc", min_size=3, max_size=3), st.sampled_from(["bf16", "e4m3", "s8", "tf32"]))
def test_chosen_launches_keep_within_the_limits_of_tma_and_the_device(m, n, k, layouts, dtype):
    chosen = planned((m, n, k), layouts, f"tensors={dtype}")
    launch = chosen.launches[-1]
    assert launch.shared_bytes <= 227 << 10
    if chosen.params["schedule"] != "split_cluster":  # blocks that wait for each other must all be running
        assert (launch.grid.limit if isinstance(launch.grid, Resident) else launch.grid[0]) <= 132
    for tensor_map in (each for each in launch.args if isinstance(each, TensorMap)):
        line_bytes = tensor_map.box[0] * int(tensor_map.dtype[1:]) // 8
        assert line_bytes in (16, 32, 64, 128)
        assert max(tensor_map.box) <= 256
        assert all(stride % 16 == 0 for stride in tensor_map.stride_bytes)


def test_the_chosen_tunables_give_the_same_kernel_when_they_are_asked_for():
    chosen = planned((300, 5000, 7000))
    assert planned((300, 5000, 7000), **chosen.params) == chosen


def test_a_skinny_problem_streams_its_large_operand_through_most_sms():
    chosen = planned((8, 5120, 5120))
    assert chosen.params["swap"]
    assert chosen.params["tile_n"] <= 16
    assert chosen.launches[-1].grid[0] >= 100


def test_a_stream_of_short_tiles_keeps_fewer_stages_than_fit_unless_they_are_asked_for():
    shape = (16, 2560, 8960)
    assert planned(shape, **tile(24, 16, swap=True)).params["stages"] < 11
    assert planned(shape, **tile(24, 16, swap=True, stages=11)).params["stages"] == 11


def test_a_deep_problem_with_few_tiles_shares_out_k():
    assert planned((128, 128, 100_000)).params["schedule"] != "persistent"


@pytest.mark.parametrize(("shape", "layouts"), [((256, 4096, 16384), "rcr"), ((1056, 896, 8192), "ccr")])
def test_a_long_loop_takes_tiles_large_enough_to_feed_the_tensor_cores(shape, layouts):
    params = planned(shape, layouts).params
    assert params["tile_m"] * params["tile_n"] >= 128 * 128


@pytest.mark.parametrize(
    ("shape", "layouts", "realign"),
    [((8, 5000, 960), "ccc", "A"), ((5000, 8, 960), "rrr", "B"), ((8, 500, 960), "ccc", "none")],
)
def test_stub_lines_are_copied_if_many_blocks_want_them(shape, layouts, realign):
    assert planned(shape, layouts).params["realign"] == realign
    assert planned(shape, layouts, realign="none").params["realign"] == "none"


def test_a_large_problem_takes_a_large_tile():
    params = planned((6000, 9000, 5000)).params
    assert params["tile_m"] * params["tile_n"] >= 128 * 192


def test_an_operand_with_an_odd_stride_is_repacked_within_the_timed_launches():
    assert len(planned((2048, 7136, 2048), "rrc").launches) == 1
    odd = planned((2048, 7133, 2048), "rrc")
    assert [launch.overlap for launch in odd.launches] == [False, True]
    assert "workspace_B" in [each.spec.name for each in odd.workspace]


def test_a_tf32_operand_that_lies_across_k_is_copied_only_if_it_is_the_smaller_of_two():
    assert len(planned((16, 4096, 4096), "rrr", "tensors=tf32").launches) == 1
    both = planned((64, 4096, 4096), "crr", "tensors=tf32")
    assert {"workspace_A", "workspace_B"} & {each.spec.name for each in both.workspace} == {"workspace_A"}


def test_only_a_small_operand_in_awkward_lines_is_realigned():
    def offered(shape, layouts):
        variants = ranked_variants(View.of(problem_of(words(shape, layouts))), H100, {}, effort=8)
        return {tunables_of(each)["realign"] for each in variants}

    assert offered((24, 8192, 8192), "ccr") == {"none", "A"}
    assert offered((8192, 24, 8192), "rrr") == {"none", "B"}
    assert offered((64, 8192, 8192), "ccr") == offered((2056, 2056, 2048), "crr") == {"none"}
    assert "workspace_A" in [each.spec.name for each in planned((24, 512, 512), "ccr", realign="A").workspace]


@pytest.mark.parametrize(("n", "line_bytes"), [(8, 32), (16, 32), (24, 64), (40, 128), (96, 64), (104, 128)])
def test_a_narrow_operand_across_k_takes_lines_that_it_fills(n, line_bytes):
    build = planned((512, n, 512), "rrr", swap=False, realign="none").launches[-1].build
    assert dict(build.defines)["B_LINE_BYTES"] == str(line_bytes)


def test_only_a_long_sparse_loop_pays_for_reordering_its_metadata():
    assert len(planned((1024, 1024, 1024), extra=SPARSE).launches) == 1
    assert len(planned((6000, 5000, 8192), extra=SPARSE).launches) == 2


@pytest.mark.parametrize(
    ("tunables", "rule"),
    [
        ({"tile_n": 100}, "multiples of 8"),
        ({"tile_m": 512}, "up to 256"),
        ({"tile_m": 256, "tile_n": 256}, "do not fit in registers"),
        ({"tile_m": 128, "tile_n": 256, "stages": 5}, "shared memory"),
        ({"tile_k": 48}, "tile_k must be 32 or 64 or 96 or 128 or 256"),
        ({"tile_k": 96, "tile_n": 104}, "multiples of 16 when tile_k is 96"),
        ({"cluster_m": 4, "cluster_n": 4}, "at most 8 blocks"),
        ({"schedule": "persistent", "split_k": 2}, "split_k must be 1"),
        ({"split_k": 100}, "steps of K"),
        ({"schedule": "split_workspace", "split_k": 8}, "at most 132 blocks"),
    ],
)
def test_a_variant_that_cannot_work_is_refused_with_its_rule(tunables, rule):
    with pytest.raises(NotSupported, match=rule):
        planned((4096, 4096, 4096), **tunables)


@pytest.mark.parametrize(
    ("tunables", "message"),
    [
        ({"tile_mm": 64}, r"kernel\.params\.tile_mm.*Did you mean tile_m\?"),
        ({"schedule": "streamk"}, r"kernel\.params\.schedule.*Did you mean stream_k\?"),
        ({"stages": 0}, r"kernel\.params\.stages: 0 is not a count"),
        ({"realign": "a"}, r"kernel\.params\.realign: there is no realign a"),
        ({"swap": "yes"}, r"kernel\.params\.swap.*neither true nor false"),
        ({"swap": True, "warp_m": 32}, "no one kernel of gemm has all of"),
    ],
)
def test_a_bad_tunable_is_named(tunables, message):
    with pytest.raises(ConfigError, match=message):
        plan_builtin("gemm", problem_of(words((512, 512, 512))), H100, tunables)


@pytest.mark.parametrize(
    ("facts", "dtype", "tunables", "family"),
    [
        (H100, "bf16", {}, "gemm_hopper"),
        (H100, "f64", {}, "gemm_multistage"),
        (H100, "bf16", {"warp_m": 64}, "gemm_multistage"),
        (A100, "bf16", {}, "gemm_multistage"),
        (replace(H100, capability=(10, 0), arch="sm_100a"), "bf16", {}, "gemm_multistage"),
        (replace(H100, kind="host"), "bf16", {}, "gemm_simt"),
    ],
)
def test_gemm_takes_the_best_family_that_applies(facts, dtype, tunables, family):
    problem = problem_of(words((512, 512, 512), extra=f"tensors={dtype}"))
    assert plan_builtin("gemm", problem, facts, tunables).name == family


def test_a_bad_tunable_value_never_changes_the_family():
    with pytest.raises(NotSupported, match="gemm_hopper"):
        plan_builtin("gemm", problem_of(words((512, 512, 512))), H100, {"tile_m": 512})


def test_sparse_takes_wgmma_only_on_hopper():
    problem = problem_of(words((512, 512, 512), extra=SPARSE))
    assert plan_builtin("gemm_sparse", problem, H100, {}).name == "gemm_hopper"
    assert plan_builtin("gemm_sparse", problem, A100, {}).name != "gemm_hopper"
