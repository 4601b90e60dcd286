"""Each test runs on the host and on a GPU, so the GPU vouches for the expected values."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build

KERNELS = Path(__file__).parent / "kernels"
LANES = np.arange(32)


def threads(entry, **fields):
    return Build(KERNELS / "threads.cu", entry, **fields)


def awkward_floats(count, seed):
    """Of every magnitude, with ties, limits and special values."""
    random = np.random.default_rng(seed)
    values = random.integers(-4096, 4096, count) * 2.0 ** random.integers(-40, 12, count)
    values[::3] = random.standard_normal(count)[::3] * 10.0 ** random.integers(-3, 4, count)[::3]
    special = [
        0,
        -0.0,
        np.inf,
        -np.inf,
        np.nan,
        65504,
        65519.9,
        65520,
        448,
        464,
        465,
        57344,
        3.4e38,
        1e-40,
        2**-25,
        3e9,
    ]
    values[random.choice(count, 4 * len(special), replace=False)] = special * 4
    return values.astype(np.float32)


def test_every_thread_knows_its_place_after_a_barrier(device, execute):
    out = execute(
        device, threads("indices"), np.zeros((2, 3, 4, 2, 5, 7, 6), np.uint32), grid=(4, 3, 2), block=(7, 5, 2)
    )
    np.testing.assert_array_equal(out, np.stack(np.indices(out.shape[:-1]), axis=-1))


def test_all_dynamic_shared_arrays_are_one_and_each_block_has_its_own(device, execute):
    values = np.arange(300 * 1024, dtype=np.int32).reshape(300, 1024)
    out = execute(device, threads("reverse<int>"), values.copy(), grid=300, block=1024, shared_bytes=4096)
    np.testing.assert_array_equal(out, values[:, ::-1])


def test_a_barrier_counts_votes_and_does_not_wait_for_threads_that_exited(device, execute):
    out = execute(device, threads("votes"), np.zeros((64, 3), np.int32), grid=2, block=128)
    assert (out == [22, 1, 0]).all()


def test_warp_operations_respect_widths_masks_and_exits(device, execute):
    out = execute(device, threads("warp"), np.full((2, 32, 11), -1, np.int64), block=64)
    expected = [
        LANES // 8 * 8 + 3,
        np.where(LANES % 16 >= 3, LANES - 3, LANES),
        np.where(LANES % 16 < 13, LANES + 3, LANES),
        LANES ^ 5,
        np.full(32, 0x49249249),
        np.full(32, 1),
        0xF << LANES // 4 * 4,
        np.where(LANES % 2, 256, 240),
        np.full(32, -26),
        np.where(LANES < 8, LANES ^ 1, -1),
        np.where(LANES < 20, 0xFFFFF, -1),
    ]
    np.testing.assert_array_equal(out, [np.transpose(expected)] * 2)


def test_no_atomic_update_is_lost(device, execute):
    counts, total = np.zeros(6, np.int32), np.zeros(1, np.float32)
    execute(device, threads("atomics"), counts, total, grid=151, block=33)
    assert counts.tolist() == [4983, 4982, -4982, 0xFFFFF, 3, 9966]
    assert total == 2491.5


def test_a_thread_may_spin_on_a_later_warp_or_block(device, execute):
    out = np.zeros(20, np.int32)
    execute(device, threads("spin"), np.zeros(1, np.int32), out, grid=20, block=64)
    assert (out == 42).all()


def test_a_warp_moves_in_step_through_volatile_memory(device, execute):
    values = np.random.default_rng(0).integers(0, 1000, (4, 128), np.int32)
    out = execute(device, Build(KERNELS / "warp_synchronous.cu", "sum"), values.copy(), grid=4, block=128)
    np.testing.assert_array_equal(out[:, 0], values.sum(axis=1))


def test_a_kernel_reads_what_is_uploaded_to_its_symbol(device, execute):
    build = threads("weigh", symbols=("weights",))
    address, size = device.load(compile_kernel(build, device.facts)).symbol("weights")
    device.upload(address, np.float32([1, 2, 3, 4]))
    assert size == 16
    assert execute(device, build, np.full(4, 2, np.float32), block=4).tolist() == [2, 4, 6, 8]


def test_cooperative_groups_reduce_scan_partition_and_synchronize_the_grid(device, execute):
    out, rank = np.zeros((384, 5), np.int32), np.arange(384)
    execute(
        device, Build(KERNELS / "groups.cu", "groups"), out, np.zeros(384, np.int32), grid=6, block=64, cooperative=True
    )
    expected = [rank // 8 * 64 + 28, rank % 8 * 2, rank % 64 // 8 * 100 + 7, np.where(rank % 4, 24, 8), 383 - rank]
    np.testing.assert_array_equal(out.T, expected)


def test_wmma_multiplies_tiles(device, execute):
    a, b, c = np.random.default_rng(0).integers(-9, 9, (3, 16, 16))
    arguments = c.astype(np.float32), a.astype(np.float16), b.T.astype(np.float16, order="C")
    out = execute(device, Build(KERNELS / "wmma.cu", "tile_product"), *arguments, block=32)
    np.testing.assert_array_equal(out, a @ b + c)


def test_narrow_floats_round_to_nearest_even(device, execute):
    x = awkward_floats(4096, seed=0)
    out = execute(
        device, Build(KERNELS / "numbers.cu", "narrow"), np.zeros((4096, 4), np.float32), x, grid=32, block=128
    )
    with np.errstate(over="ignore"):
        expected = [x.astype(np.float16), x.astype(ml_dtypes.bfloat16)]
    expected += [x.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn), x.clip(-57344, 57344).astype(ml_dtypes.float8_e5m2)]
    np.testing.assert_array_equal(out.T, [column.astype(np.float32) for column in expected])


def test_fused_unfused_and_directed_arithmetic_stay_apart(device, execute):
    x = np.float32([1 + 2**-12, 1 + 2**-12, -1])  # the product is 1 + 2**-11 + 2**-24
    out = execute(device, Build(KERNELS / "numbers.cu", "contraction"), np.zeros(4, np.float32), x)
    assert out.tolist() == [2**-11 + 2**-24, 2**-11, 1 + 2**-11, 1 + 2**-11 + 2**-23]


def test_bit_functions(device, execute):
    x = np.uint32([[0x00C0FFEE, 0x89ABCDEF], [0, 1]])
    out = execute(device, Build(KERNELS / "numbers.cu", "bits"), np.zeros((2, 6), np.uint32), x, block=2)
    first = [16, 8, 0x77FF0300, 0x00C0FFEE * 0x89ABCDEF >> 32, 0xDEF00C0F, 0xEECDC089]
    assert out.tolist() == [first, [0, 32, 0, 0, 1 << 20, 0]]


def test_directed_rounding_does_not_leak_into_the_arithmetic_around_it(device, execute):
    x = np.random.default_rng(0).uniform(1, 2, (128, 3)).astype(np.float32)
    out = execute(device, Build(KERNELS / "numbers.cu", "exact"), np.zeros((128, 48)), x, block=128)
    np.testing.assert_array_equal(out[:, 5:7].T, [x[:, 0] / x[:, 1], np.sqrt(x[:, 0])])
    assert (out[:, 1] * x[:, 1] >= x[:, 0]).all()  # __fdiv_ru


@pytest.mark.gpu
def test_exact_functions_give_the_same_values_on_the_host_and_the_gpu(host, gpu, execute):
    x, build = awkward_floats(3 * 4096, seed=1).reshape(4096, 3), Build(KERNELS / "numbers.cu", "exact")
    ours, theirs = (execute(device, build, np.zeros((4096, 48)), x, grid=32, block=128) for device in (host, gpu))
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    first_rows = {column: differs[:, column].argmax() for column in np.flatnonzero(differs.any(axis=0))}
    functions = re.findall(r"\*y\+\+ = (.*?)(?=, \*y\+\+|;)", build.source.read_text())
    report = [
        f"{functions[column]} of {x[row]}: host {ours[row, column]}, GPU {theirs[row, column]}"
        for column, row in first_rows.items()
    ]
    assert not report, "\n".join(report)
