"""gemm_simt, gemm_sliced_k, gemm_multistage, gemv and the mma.sp kernel against NumPy, on data whose sums are exact."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.device.arguments import run
from pipeline.device.host.device import host_facts
from pipeline.errors import ConfigError, InvalidProblem, NotSupported
from pipeline.operations.gemm.choose import plan_for_any_m
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import gemv, multistage, search, simt, sliced_k, sparse_mma
from pipeline.operations.gemm.tiled.cores import MMA_ROWS, mma_shapes
from pipeline.tensor.convert import convert, widen
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.sparse import VALID_NIBBLES, expand
from pipeline.tensor.spec import TensorSpec

from .cases import A100, H100

LAYOUTS = {"r": "row_major", "c": "column_major", "i": "row_major_interleaved_4", "j": "column_major_interleaved_3"}
MARGIN = 256  # bytes on each side of a tensor


def gemm(types, shape, layouts="rcr", pad=0, batch=1, sparse=False, **scalars):
    """`types` names A, B, C, D and the accumulator."""
    m, n, k = shape
    *dtypes, accumulator = types.split()
    extents = ((m, k // 2 if sparse else k), (k, n), (m, n), (m, n))
    specs = []
    for name, dtype, extent, letter in zip("ABCD", dtypes, extents, (layouts + layouts[-1])[:4], strict=True):
        packed = TensorSpec.create(name, dtype, extent, LAYOUTS[letter])
        stride = max(packed.layout.strides) + pad if pad else None
        specs.append(TensorSpec.create(name, dtype, extent, LAYOUTS[letter], stride, batch))
    e = TensorSpec.create("E", "u16", (m, k // 16), batch=batch) if sparse else None
    return GemmProblem(*specs, DTYPES[accumulator], e=e, **scalars)


def image(spec, values=None):
    """The tensor's bytes between two margins. Every bit that belongs to no element is set, which reads as NaN."""
    bits = np.ones(8 * (spec.nbytes + 2 * MARGIN), np.uint8)
    if values is not None and spec.size:
        stored = np.ascontiguousarray(convert(values + 0, spec.dtype)).reshape(spec.size, 1).view(np.uint8)
        places = 8 * MARGIN + spec.offsets().reshape(-1, 1) * spec.dtype.bits + np.arange(spec.dtype.bits)
        bits[places] = np.unpackbits(stored, axis=1, bitorder="little")[:, : spec.dtype.bits]
    return np.packbits(bits, bitorder="little")


def whole_numbers(spec, random):
    reach = 255 if spec.dtype.is_integer else 3
    low, high = max(spec.dtype.lowest, -reach), min(spec.dtype.highest, reach)
    values = random.integers(low, high, (2, *spec.shape), endpoint=True)
    return widen(values[0] + 1j * values[1] if spec.dtype.kind == "complex" else values[0], spec.dtype)


def product(problem, a, b):
    return a @ (1 - b) + (1 - a) @ b if problem.operator == "xor" else a @ b


def launch(device, plan, specs, values):
    """Every tensor's bytes afterwards."""
    images = {spec.name: image(spec, values.get(spec.name)) for spec in specs}
    starts = {name: device.allocate(data.nbytes) for name, data in images.items()}
    for name, data in images.items():
        device.upload(starts[name], data)
    for step in plan.launches:
        run(device, step, {spec.name: TensorRef(starts[spec.name] + MARGIN, spec) for spec in specs})
    images = {name: device.download(starts[name], data.nbytes).copy() for name, data in images.items()}
    for start in starts.values():
        device.free(start)
    return images


def check(device, family, problem, values=None, **params):
    plan = family.plan(problem, device.facts, params)
    random = np.random.default_rng(5)
    inputs = (problem.a, problem.b, problem.c) if problem.beta else (problem.a, problem.b)
    values = {spec.name: whole_numbers(spec, random) for spec in inputs} | (values or {})
    a, b = values["A"], values["B"]
    if problem.e:
        values["E"] = random.choice(VALID_NIBBLES[16], (*problem.e.shape, 4)) @ 16 ** np.arange(4)
        a = expand(a, values["E"], 16)

    values |= {each.spec.name: np.zeros(each.spec.shape, int) for each in plan.workspace if each.persistent}
    expected = values | {"D": problem.alpha * product(problem, a, b) + problem.beta * values.get("C", 0)}
    for partial in plan.partials:
        taken = [k for k in range(problem.k) if 0 <= k % partial.period - partial.start < partial.width]
        expected[partial.tensor] = product(problem, a[..., taken], b[..., taken, :])
    specs = [problem.a, problem.b, problem.c, problem.d, problem.e, *(tensor.spec for tensor in plan.workspace)]
    specs = [spec for spec in specs if spec]
    images = launch(device, plan, specs, values)
    for spec in specs:
        wanted = image(spec, expected.get(spec.name))
        checked = np.r_[:MARGIN, -MARGIN:0] if spec.name == "workspace_partials" else slice(None)
        np.testing.assert_array_equal(images[spec.name][checked], wanted[checked], spec.name)
    return plan


F32 = "f32 f32 f32 f32 f32"
F64 = "f64 f64 f64 f64 f64"
F16 = "f16 f16 f32 f32 f32"


@pytest.mark.parametrize("shape", [(1, 1, 1), (33, 17, 9), (300, 70, 37), (5, 7, 0), (0, 7, 5), (7, 0, 5)])
def test_simt_takes_any_size_layout_padding_and_batch(device, shape):
    for layouts in map("".join, itertools.product("rc", repeat=4)):
        check(device, simt, gemm(F32, shape, layouts, pad=3, batch=2, alpha=0.5, beta=2))


def test_with_beta_zero_a_c_full_of_nan_is_not_read(device):
    check(device, simt, gemm(F32, (40, 40, 8), alpha=3))
    check(device, simt, replace(gemm(F32, (40, 40, 8)), c=None))


def test_simt_takes_general_strides_and_a_matrix_shared_by_the_batch(device):
    problem = gemm(F32, (9, 10, 11), batch=3)
    a = TensorSpec.create("A", "f32", (9, 11), "strided", (2, 19))
    d = TensorSpec.create("D", "f32", (9, 10), "strided", (93, 9), batch=3, batch_stride=2)
    check(device, simt, replace(problem, a=a, d=d))


@pytest.mark.parametrize(
    ("types", "layouts", "scalars"),
    [
        ("e4m3 bf16 f64 f16 f32", "ijji", {"alpha": 0.25, "beta": 1}),
        ("s2 u4 s4 s4 s32", "rccr", {"alpha": 1, "beta": -2}),
        ("s8 u8 s32 s16 s32", "crr", {"alpha": 0.125, "beta": 1}),
        ("cf64 f32 cf32 cf32 cf64", "rrc", {"alpha": 2, "beta": 1}),
        ("b1 b1 s32 s32 s32", "rcr", {"operator": "xor"}),
    ],
)
def test_simt_mixes_types_and_rounds_once(device, types, layouts, scalars):
    check(device, simt, gemm(types, (35, 37, 41), layouts, pad=1, **scalars))


def test_an_integer_epilogue_keeps_more_bits_than_a_double(device):
    values = {"A": np.array([[2**30 + 1]]), "B": np.array([[2**30 + 1]]), "C": np.array([[1]])}
    check(device, simt, gemm("s32 s32 s64 s64 s64", (1, 1, 1), alpha=3, beta=1), values)


@pytest.mark.parametrize(("layouts", "params"), [("rrr", {}), ("ccc", {"tile_m": 48, "tile_k": 12, "stages": 2})])
def test_simt_by_vectors_stays_inside_its_tensors(device, layouts, params):
    check(device, simt, gemm(F32, (68, 44, 100), layouts, pad=4, batch=2, beta=1), vectorize=True, **params)


SLICED = [
    (F32, {"slices": 4, "warp_k": 4}, {}),
    ("f16 f16 f16 f16 f16", {"op_class": "simt"}, {}),
    ("s8 s8 s32 s32 s32", {"op_class": "simt", "slices": 1}, {}),
    ("s8 s8 s32 s32 s32", {"instruction_m": 8}, {}),
    ("s4 u4 s32 s32 s32", {"slices": 4}, {}),
    ("b1 b1 s32 s32 s32", {}, {"operator": "xor"}),
    ("b1 b1 s32 s32 s32", {"instruction_k": 128}, {"operator": "and"}),
    ("f16 f16 f16 f16 f16", {"warp_m": 16, "warp_n": 24, "instruction_k": 8}, {}),
]


@pytest.mark.parametrize(("types", "params", "scalars"), SLICED)
def test_each_slice_writes_the_sum_over_its_own_k(device, types, params, scalars):
    k = 600 if types.startswith(("b1", "s4")) else 75
    for layouts in ("rcr", "crc"):
        problem = gemm(types, (67, 35, k), layouts, pad=1, batch=2, alpha=2, beta=1, **scalars)
        plan = check(device, sliced_k, problem, **params)
    assert len(plan.partials) == params.get("slices", 2)


@pytest.mark.parametrize(
    ("types", "layouts", "params"),
    [
        ("bf16 bf16 bf16 bf16 f32", "crr", {}),
        ("tf32 tf32 f32 f32 f32", "rrc", {"stages": 3}),
        (F64, "ccr", {"tile_k": 16}),
        ("e4m3 e5m2 f16 f16 f32", "rrr", {"stages": 2}),
    ],
)
def test_multistage_wraps_its_ring_and_zero_fills_edges(device, types, layouts, params):
    for k in (16, 336):
        check(device, multistage, gemm(types, (72, 40, k), layouts, pad=16, beta=1), tile_m=32, tile_n=32, **params)


def test_multistage_copies_odd_sizes_element_by_element(device):
    check(device, multistage, gemm(F64, (37, 35, 101), "rrr", pad=2, batch=2), tile_m=32, tile_n=32)


@pytest.mark.parametrize(("types", "layouts"), [(F16, "rcr"), ("bf16 bf16 f32 f32 f32", "crc")])
def test_a_sparse_a_gives_the_expanded_product(device, types, layouts):
    for shape in ((64, 64, 64), (40, 24, 336)):
        check(device, sparse_mma, gemm(types, shape, layouts, batch=2, sparse=True), tile_m=32, tile_n=32)


EVERY_INSTRUCTION = [
    (f"{a} {b} {sums} {sums} {sums}", m, k, row)
    for row in MMA_ROWS
    for a, b, sums, (m, k) in itertools.product(row.inputs, row.inputs, row.accumulators, row.shapes)
]


@pytest.mark.parametrize(("types", "m", "k", "row"), EVERY_INSTRUCTION)
def test_every_instruction_gives_the_product(device, types, m, k, row):
    if device.facts.capability < row.since:
        pytest.skip("needs a later GPU")
    family, params = (sparse_mma, {}) if row.sparse else (multistage, {"instruction_m": m, "instruction_k": k})
    for operator in ("xor", "and") if "b1" in row.inputs else ("multiply",):
        problem = gemm(types, (136, 200, 384), beta=1, operator=operator, sparse=row.sparse)
        check(device, family, problem, **params)


@pytest.mark.parametrize("splits", [3, 7])
def test_split_k_covers_each_k_once_even_with_more_splits_than_tiles(device, splits):
    check(device, simt, gemm(F32, (33, 17, 75), batch=2, alpha=2, beta=1), split_k=splits)
    check(device, sparse_mma, gemm(F16, (33, 17, 304), sparse=True), tile_m=32, tile_n=32, split_k=splits)


@pytest.mark.parametrize(
    ("arch", "family", "types"),
    [
        ("sm_75", simt, F32),
        ("sm_80", multistage, F64),
        ("sm_80", multistage, "cf64 cf64 cf64 cf64 cf64"),
        ("sm_90", multistage, F32),
        ("sm_80", sparse_mma, F16),
        ("sm_86", multistage, "bf16 bf16 bf16 bf16 f32"),
        ("sm_89", multistage, "e4m3 e4m3 bf16 bf16 f32"),
        ("sm_100", multistage, "tf32 tf32 f32 f32 f32"),
        ("sm_120", multistage, "s8 s8 s32 s32 s32"),
    ],
)
def test_a_large_problem_compiles_for_other_gpus_with_its_sums_in_registers(arch, family, types):
    facts = replace(host_facts(arch), kind="cuda", sm_count=108)
    (step,) = family.plan(gemm(types, (8192, 8192, 8192), "rcr", sparse=family is sparse_mma), facts, {}).launches
    assert compile_kernel(step.build, facts).resources.spill_bytes < 256  # a thread's sums are 512 bytes


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"])
def test_the_rules_never_choose_a_tiling_that_the_device_refuses(arch):
    facts = replace(host_facts(arch), sm_count=108)
    shapes = [(1, 1, 1), (16, 4096, 4096), (4096, 8, 4096), (256, 256, 65536), (1000, 777, 520), (8192, 8192, 8192)]
    for name, shape, layouts in itertools.product(DTYPES, shapes, ("rcr", "crc")):
        sums = name if name in ("f64", "cf32", "cf64") else "s32" if DTYPES[name].is_integer else "f32"
        problem = gemm(f"{name} {name} {sums} {sums} {sums}", shape, layouts)
        for family in (simt, sliced_k, multistage) if mma_shapes(problem, facts) else (simt, sliced_k):
            assert family.plan(problem, facts, {}).launches[0].shared_bytes <= facts.shared_bytes_per_block


def test_a_deep_problem_with_few_tiles_is_spread_over_the_device():
    facts = replace(host_facts("sm_80"), sm_count=108)
    grid = multistage.plan(gemm(F16, (256, 256, 65536)), facts, {}).launches[0].grid
    assert grid[0] * grid[1] >= 96


@pytest.mark.parametrize(("dtype", "each"), [("f32", 1), ("cf32", 4)])
def test_no_simt_loop_that_is_weighed_outgrows_the_instruction_cache(dtype, each):
    usual = simt.choose_tiling(gemm(" ".join([dtype] * 5), (504, 3328, 1600), "ccc"), H100, {})
    warp = search.candidates(usual.core, usual.operands, H100, {}).warp
    assert 1024 < (each * warp.m * warp.n * warp.k // 32).max() <= 2100


@pytest.mark.parametrize("layouts", ["rcr", "crc"])
@pytest.mark.parametrize("shape", [(70, 50, 40), (33, 35, 17)])
def test_doubles_that_leave_straight_from_registers_stay_inside_d(device, shape, layouts):
    problem, params = gemm("f64 f64 f64 f64 f64", shape, layouts, alpha=2, beta=0), {"tile_m": 32, "split_k": 1}
    assert multistage.choose_tiling(problem, device.facts, params).stores_directly
    check(device, multistage, problem, **params)


def test_small_problems_share_one_build_whatever_their_size_and_layout():
    problems = [gemm(F32, (3, 5, 7), "crc", pad=1, beta=2), gemm(F32, (128, 64, 256), "rcr", batch=2)]
    for family in (simt, sliced_k):
        first, second = (family.plan(problem, host_facts("sm_90"), {}).launches for problem in problems)
        assert [step.build for step in first] == [step.build for step in second]


@pytest.mark.parametrize(
    ("family", "types", "params", "error", "words"),
    [
        (sliced_k, F16, {"tile_m": 64, "warp_m": 48}, InvalidProblem, "tile's m must be a multiple of the warp's"),
        (sliced_k, F16, {"tile_k": 32, "slices": 4}, InvalidProblem, "warp's k must be a multiple of 16"),
        (sliced_k, F16, {"tile_k": 64, "warp_k": 16, "slices": 2}, InvalidProblem, "slices times warp_k"),
        (sliced_k, F16, {"slices": 0}, InvalidProblem, "slices: 0 is too small"),
        (sliced_k, F16, {"slices": 16}, NotSupported, "2048 threads"),
        (sliced_k, F16, {"instruction_k": 32}, NotSupported, "16x8x16, 16x8x8"),
        (sliced_k, F32, {"op_class": "tensor_op"}, NotSupported, "no mma.sync instruction"),
        (sliced_k, F32, {"op_class": "tensorop"}, ConfigError, "Did you mean tensor_op"),
        (simt, F32, {"tile_k": 6}, InvalidProblem, "k must be a multiple of 4"),
        (simt, F32, {"tile_m": "big"}, ConfigError, "tile_m: 'big' is not a whole number"),
        (simt, F32, {"warp_m": 128, "warp_n": 128}, NotSupported, "512 registers"),
        (simt, "f32 f32 s32 s32 s32", {}, InvalidProblem, "s32 cannot hold products of A"),
        (simt, "cf32 cf32 f32 f32 cf32", {}, InvalidProblem, "f32 cannot hold a complex result"),
        (multistage, F16, {"tile_m": 128, "tile_n": 256, "stages": 9}, NotSupported, "shared memory"),
        (multistage, "e4m3 e4m3 f32 f32 f32", {}, NotSupported, "sm_86 has no mma.sync"),
        (sparse_mma, F16, {}, NotSupported, "metadata"),
    ],
)
def test_a_shape_that_cannot_work_is_refused_with_its_rule(family, types, params, error, words):
    with pytest.raises(error, match=words):
        family.plan(gemm(types, (64, 64, 64)), host_facts("sm_86"), params)


def random_case(seed):
    """Any tiling that keeps the rules, with sizes that are whole vectors or not."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    family = pick(simt, sliced_k, multistage, multistage, sparse_mma)
    inputs = pick("f16", "bf16") if family is sparse_mma else pick("f16", "tf32", "f64", "s8", "u4")
    sums = {"f64": "f64", "s8": "s32", "u4": "s32"}.get(inputs, "f32")
    grain = pick(16, 32, 32) if family is sparse_mma else pick(1, 32, 32)
    shape = [int(grain * random.integers(1, 300 // grain)) for _ in "mnk"]
    layouts = "".join(pick("r", "c") for _ in "abcd")
    types = f"{inputs} {inputs} {sums} {sums} {sums}"
    problem = gemm(types, shape, layouts, pick(0, 0, 32, 3), pick(1, 2), family is sparse_mma, beta=pick(0, 2))
    warp_m, warp_n, k = pick(16, 32, 48), pick(8, 24, 32), pick(1, 2, 3) * max(8, 256 // DTYPES[inputs].bits)
    params = {"warp_m": warp_m, "warp_n": warp_n, "tile_m": pick(1, 2, 3) * warp_m, "tile_n": pick(1, 2) * warp_n}
    if family is sliced_k:
        params |= {"warp_k": k, "slices": pick(1, 2)}
    else:
        k = 2 * k if family is sparse_mma else k
        params |= {"tile_k": min(k, 48) if family is simt else k, "stages": pick(2, 3), "split_k": pick(1, 1, 3)}
    return family, problem, params | {"vectorize": True}


@pytest.mark.parametrize("seed", range(16))
def test_random_tilings_give_the_product(device, seed):
    family, problem, params = random_case(seed)
    check(device, family, problem, **params)


@pytest.mark.parametrize("tile_k", [4, 8, 16, 32])
@pytest.mark.parametrize(("dtype", "m"), [("f64", 16), ("f64", 8), ("f32", 16), ("cf32", 16), ("cf64", 8)])
def test_a_warp_with_one_f64_instruction_loses_no_products(device, dtype, m, tile_k):
    if device.facts.capability < (9, 0) and m == 16:
        pytest.skip("needs a later GPU")
    shapes = {"tile_m": 2 * m, "tile_n": 16, "tile_k": tile_k, "warp_m": m, "warp_n": 8}
    problem = gemm(" ".join([dtype] * 5), (32, 392, 1600) if device.facts.is_gpu else (32, 16, 200))
    check(device, multistage, problem, **shapes, instruction_m=m, instruction_k=4, stages=6)


@pytest.mark.parametrize("dtype", ["f32", "cf32"])
def test_singles_on_tensor_cores_keep_every_bit_and_round_once(device, dtype):
    if device.facts.capability < (9, 0):
        pytest.skip("needs a later GPU")
    a, b = np.zeros((16, 8)), np.zeros((8, 8))
    a[:, :3], b[:3] = (2**23 + 1, -(2**23), 1), np.array([[2**23 + 1], [2**23 + 2], [2**23]])
    check(device, multistage, gemm(" ".join([dtype] * 5), (16, 8, 8)), {"A": a, "B": b}, tile_m=16, tile_n=8)


@pytest.mark.parametrize(
    ("types", "shape", "layouts", "params"),
    [
        ("bf16 bf16 f32 f32 f32", (1, 37, 4360), "ccc", {}),
        ("f16 f16 f16 f32 f32", (3, 21, 520), "rcr", {"lines": 8, "k_warps": 1}),
        ("bf16 bf16 f32 f32 f32", (2, 37, 4360), "rcr", {}),
        ("bf16 bf16 f32 f32 f32", (4, 7, 264), "rcc", {"lines": 2}),
        ("bf16 bf16 f32 f32 f32", (8, 10, 1032), "rcr", {"k_warps": 2}),
        ("f16 f16 f32 f32 f32", (23, 5, 8), "rcr", {}),
        ("f16 f16 f32 f32 f32", (7, 9, 600), "rcr", {"lines": 1, "k_warps": 32}),
        ("tf32 tf32 f32 f32 f32", (45, 2, 260), "rcc", {}),
        (F32, (19, 1, 4), "rrr", {"lines": 32, "k_warps": 3}),
        (F32, (0, 5, 8), "rcr", {}),
        (F64, (4, 9, 130), "rci", {"lines": 1}),
        ("cf32 cf32 cf32 cf32 cf32", (7, 3, 98), "rcr", {}),
        ("cf64 cf64 cf64 cf64 cf64", (1, 1, 71), "rcr", {}),
    ],
)
def test_gemv_takes_either_operand_as_its_vectors(device, types, shape, layouts, params):
    check(device, gemv, gemm(types, shape, layouts, alpha=2, beta=-1), **params)
    if "i" not in layouts and min(shape) > 1:
        check(device, gemv, gemm(types, shape, layouts, pad=8, batch=3), **params)


def test_gemv_keeps_an_infinity_to_its_own_row_and_column(device):
    """The tensor cores also multiply pieces of k that do not belong together, and lines that repeat the last."""
    a, b = np.ones((3, 264)), np.ones((264, 6))
    a[1, 260], b[40, 5] = np.inf, np.inf
    check(device, gemv, gemm("bf16 bf16 f32 f32 f32", (3, 6, 264), "rcr"), {"A": a, "B": b})


def test_gemv_does_without_tensor_cores_where_the_card_lacks_them():
    turing = replace(H100, capability=(7, 5))
    assert gemv.plan(gemm("bf16 bf16 f32 f32 f32", (4, 64, 64), "rcr"), turing, {}).math == "simt"
    assert gemv.plan(gemm("bf16 bf16 f32 f32 f32", (4, 64, 64), "rcr"), H100, {}).math == "tensor_op"
    with pytest.raises(NotSupported, match="at most 4"):
        gemv.plan(gemm("bf16 bf16 f32 f32 f32", (5, 64, 64), "rcr"), turing, {})


@pytest.mark.parametrize(
    ("types", "shape", "layouts", "params", "error", "words"),
    [
        (F32, (5, 5, 64), "rcr", {}, NotSupported, "m or n to be at most 4"),
        ("bf16 bf16 f32 f32 f32", (9, 9, 64), "rcr", {}, NotSupported, "m or n to be at most 8"),
        (F32, (1, 64, 64), "rrr", {}, NotSupported, "contiguous in k"),
        (F16, (1, 64, 60), "rcr", {}, NotSupported, "runs of 16 bytes"),
        ("s8 s8 s32 s32 s32", (1, 64, 64), "rcr", {}, NotSupported, "one type among"),
        (F32, (3, 64, 64), "rcr", {"lines": 16}, InvalidProblem, "lines: 16 .* from 1 to 8"),
        (F32, (1, 64, 64), "rcr", {"lines": 3}, InvalidProblem, "power of two"),
        (F32, (1, 64, 64), "rcr", {"k_warps": 33}, NotSupported, "k_warps: a block may have 32"),
    ],
)
def test_gemv_says_what_it_cannot_take(types, shape, layouts, params, error, words):
    with pytest.raises(error, match=words):
        gemv.plan(gemm(types, shape, layouts), H100, params)


def test_a_lone_line_moves_by_vectors_whatever_its_stride(device):
    problem = gemm(F64, (1, 24, 64), "ccc")
    assert all(each.vectorized for each in multistage.choose_tiling(problem, H100, {}).operands)
    check(device, multistage, problem)


@pytest.mark.parametrize(("types", "facts"), [(F32, H100), ("bf16 bf16 bf16 bf16 f32", A100)])
def test_a_few_builds_serve_every_m(types, facts):
    sizes = [*range(1, 70), *range(70, 8193, 61), 8192]
    plans = [plan_for_any_m("gemm", gemm(types, (m, 4096, 4096)), facts) for m in sizes]
    assert 8 <= len({step.build for plan in plans for step in plan.launches}) <= 24


@pytest.mark.parametrize(("family", "types"), [(simt, F32), (multistage, F64), (multistage, F16)])
@pytest.mark.parametrize("shape", [(1, 504, 1000), (24, 88, 2000), (328, 200, 264)])
def test_the_tilings_chosen_for_a_gpu_give_the_product_and_can_be_given_again(device, family, types, shape):
    for layouts in ("rcr", "crc"):
        problem = gemm(types, shape, layouts, beta=1)
        chosen = family.plan(problem, H100 if not device.facts.is_gpu else device.facts, {})
        assert check(device, family, problem, **chosen.params).launches == chosen.launches


@pytest.mark.parametrize("transpose", [False, True])
def test_warps_and_blocks_share_k_and_a_tile_leaves_in_several_passes(device, transpose):
    shapes = {"tile_m": 56, "tile_n": 80, "tile_k": 8, "warp_m": 28, "warp_n": 40, "k_warps": 2, "stages": 2}
    problem = gemm(F32, (60, 100, 92), "rrc", batch=2, beta=1)
    check(device, simt, problem, **shapes, split_k=3, transpose=transpose, vectorize=True)


@pytest.mark.parametrize("given", [{"tile_k": 8}, {"tile_m": 256}, {"warp_n": 8}, {"stages": 2}, {"split_k": 7}])
@pytest.mark.parametrize("types", [F32, "cf32 cf32 cf32 cf32 cf32"])
def test_the_search_completes_a_tiling_that_is_given_in_part(types, given):
    assert given.items() <= simt.plan(gemm(types, (1000, 1000, 4096)), H100, given).params.items()


@pytest.mark.parametrize("key", ["tile_m", "stages", "split_k"])
@pytest.mark.parametrize(("family", "types"), [(simt, F32), (multistage, F16)])
def test_a_count_too_large_for_any_card_is_refused(family, types, key):
    with pytest.raises(NotSupported, match=key):
        family.plan(gemm(types, (1000, 1000, 4096)), H100, {key: 10**30})
