"""Whole kernels, with values that follow from the source. Those that take `device` run on a GPU too."""

import math
from pathlib import Path

import numpy as np
import pytest

from pipeline.compiler.program import Build
from pipeline.device.host.device import HostDevice, host_facts

KERNELS = Path(__file__).parent / "kernels"
LANES = np.arange(32)


def zeros(*shape):
    return np.zeros(shape or 1, np.int32)


def progress(entry):
    return Build(KERNELS / "progress.cu", entry)


def library(name):
    return Build(KERNELS / "libraries.cu", "k", ((f"WITH_{name}", "1"),))


def check_language(device, execute, *options):
    given = np.void(np.array((3, 0.0, b"wxyz"), np.dtype("i4,f8,S5", align=True)).tobytes())
    build = Build(KERNELS / "language.cu", "language", options=options)
    out = execute(device, build, np.zeros((32, 9), np.int64), given, block=32)
    expected = [
        np.array([0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89])[LANES % 12],
        np.array([2300, 4501, 8701])[LANES % 3],
        np.where(LANES % 2, LANES**2, 2 * LANES),
        np.where(LANES % 3, 0, 4),
        np.choose(LANES % 4, [5, 1031 - LANES, 2000 + LANES * (LANES % 8), 3001]),
        np.array([2, 3, 5, 7, 0, 0])[LANES % 6] + np.array(list(b"wxyz\0"))[LANES % 5],
        LANES // 2,
        [((t + 1) << 100) // (3 + t) >> 60 for t in range(32)],
    ]
    np.testing.assert_array_equal(out.T[:8], expected)
    return out[:, 8]


@pytest.mark.parametrize("options", [(), ("-G",)])
def test_calls_recursion_pointers_and_initialised_variables_work(device, execute, options):
    check_language(device, execute, *options)


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_100", "sm_121"])
def test_every_generation_of_ptx_runs_and_ends_reconverged(execute, arch):
    assert (check_language(HostDevice(host_facts(arch)), execute) == 0xFFFFFFFF).all()


def test_a_warp_reconverges_after_a_cold_branch_and_after_a_ragged_loop(host, execute):
    out = execute(host, Build(KERNELS / "language.cu", "reconverge"), np.zeros(64, np.uint32), zeros(33), block=32)
    assert (out == 0xFFFFFFFF).all()


def test_the_math_library_is_as_accurate_as_documented(device, execute):
    x = np.random.default_rng(0).uniform(0.1, 9, 64).astype(np.float32)
    out = execute(device, Build(KERNELS / "language.cu", "functions"), np.zeros((64, 12)), x, block=64)
    y, erf, gamma = x.astype(float), np.vectorize(math.erf), np.vectorize(math.gamma)
    single = [np.exp(y), np.log(y), np.sin((np.float32(1e6) * x).astype(float)), y**2.5, erf(y), gamma(y)]
    np.testing.assert_allclose(out.T[:6], single, rtol=5 * 2**-23)
    double = [np.exp(y), np.log(y), np.sin(1e12 * y), y**2.5, erf(y), np.cbrt(y)]
    np.testing.assert_allclose(out.T[6:], double, rtol=4 * 2**-52)


@pytest.mark.parametrize(
    ("code", "is_fused"),
    [
        ("mul.f32 m, %2, %2; sub.f32 %0, m, %3;", True),
        ("mul.f32 m, %2, %2; neg.f32 m2, m; sub.f32 n, %3, m; neg.f32 %0, n; add.f32 %1, m2, %2;", True),
        ("mul.f32 m, %3, %3; mul.f32 n, %2, %2; sub.f32 %0, n, m;", True),
        ("mul.f32 m, %2, %2; mul.f32 n, %3, %3; sub.f32 m2, n, m; neg.f32 %0, m2;", False),
        ("mul.f32 m, %2, %2; sub.f32 %0, m, %3; mov.f32 %1, m;", False),
        ("mul.rn.f32 m, %2, %2; sub.f32 %0, m, %3;", False),
        ("mul.ftz.f32 m, %2, %2; sub.f32 %0, m, %3;", False),
    ],
)
def test_a_product_is_fused_into_a_sum_where_ptxas_fuses_it(device, write, execute, code, is_fused):
    """The SASS of each case was read."""
    source = f"""__global__ void k(float* x) {{
        asm("{{ .reg .f32 m, m2, n; {code} }}" : "=f"(x[0]), "+f"(x[1]) : "f"(x[2]), "f"(x[3])); }}"""
    out = execute(device, Build(write(source), "k"), np.float32([0, 0, 1 + 2**-12, 1]))
    assert out[0] == 2**-11 + is_fused * 2**-24


def test_a_spin_lock_serves_every_lane_warp_and_block(device, execute):
    assert execute(device, progress("lock"), zeros(), zeros(), grid=6, block=96) == 576


def test_lanes_that_spin_with_side_effects_let_the_others_pass(device, execute):
    assert execute(device, progress("relay"), zeros(32), zeros(), zeros(), block=32).tolist() == [*range(31, -1, -1)]


def test_a_block_may_wait_at_a_barrier_for_a_later_block(device, execute):
    assert execute(device, progress("semaphore"), zeros(9), zeros(), grid=9, block=64).tolist() == [*range(8, -1, -1)]


def test_lanes_meet_in_a_shuffle_from_different_branches(device, execute):
    out = execute(device, progress("shuffle_apart"), zeros(32), block=32)
    np.testing.assert_array_equal(out, np.where(LANES % 2, LANES - 1, LANES + 101))


def test_named_barriers_hold_only_the_warps_that_they_count(device, execute):
    np.testing.assert_array_equal(execute(device, progress("hand_over"), zeros(32), block=96), 10 * (31 - LANES))


def test_the_blocks_of_a_cluster_share_their_shared_memory(device, execute):
    if device.facts.capability < (9, 0):
        pytest.skip("clusters need sm_90")
    out = execute(device, progress("neighbours"), zeros(8, 2), np.True_, grid=(4, 2), block=40)
    assert out.T.tolist() == [[1, 4, 3, 6, 5, 0, 7, 2], [160, 0, 160, 0, 0, 0, 0, 0]]


def test_cub_sorts_and_scans(device, execute):
    keys, sums = np.random.default_rng(0).integers(-9999, 9999, (3, 512), np.int32), zeros(3, 512)
    ordered = np.sort(keys)
    execute(device, library("CUB"), keys, sums, grid=3, block=128)
    np.testing.assert_array_equal([keys, sums], [ordered, ordered.cumsum(axis=1)])


def test_cute_transposes_through_a_swizzled_tile(device, execute):
    matrix = np.arange(2048, dtype=np.float32).reshape(32, 64)
    out = execute(device, library("CUTE"), np.zeros((64, 32), np.float32), matrix, block=128)
    np.testing.assert_array_equal(out, matrix.T)


def test_libcudacxxs_barriers_and_atomics_order_threads_and_blocks(device, execute):
    values, totals = np.arange(5 * 96, dtype=np.int32).reshape(5, 96), np.int32([1, 0, 0, 0, 0, 0])
    out = execute(device, library("LIBCUDACXX"), values.copy(), totals, grid=5, block=96)
    np.testing.assert_array_equal(out, np.roll(values, -35, axis=1))
    np.testing.assert_array_equal(totals[1:], 1 + values.sum(axis=1).cumsum())


def test_cooperative_groups_span_several_warps_and_split_by_label(device, execute):
    out = execute(device, library("GROUPS"), zeros(256, 2), block=256)
    last_alike = [max(u for u in range(t // 32 * 32, t // 32 * 32 + 32) if u % 3 == t % 3) for t in range(256)]
    assert out.T.tolist() == [[8128] * 128 + [24512] * 128, last_alike]
