"""Weighing thousands of tilings at once, for the one that should be fastest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.problem import SCALE_BLOCK
from pipeline.operations.gemm.tiled.choice import SHAPE_TUNABLES, SUM_BYTES_PER_WARP, count, flag, given_tile, shapes_of
from pipeline.operations.gemm.tiled.cores import Core, Shape
from pipeline.operations.gemm.tiled.cost import COSTS, estimate
from pipeline.operations.gemm.tiled.operands import Matrix
from pipeline.operations.gemm.tiled.plan import MOST_SPLITS, RESERVED_SHARED_BYTES, Tiling, sets_of_sums
from pipeline.subjects.protocol import Params

_USUAL_TILES = ((128, 256), (128, 128), (64, 128), (128, 64), (64, 64), (32, 128), (128, 32), (16, 128), (32, 32))
_GRAINS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12)  # along a warp's side
_SQUARE_SIMT_WARP = (16, 8)  # 64 x 64, which loads the least
_WARP_GRIDS = [grid for grid in product((1, 2, 4, 8), repeat=3) if np.prod(grid) in (4, 8)]
_WARP_DEPTHS = (2, 4, 8, 16)  # in vectors
_LONGEST_UNROLLED = 2100  # instructions in a turn of the ring; more miss the instruction cache
_MOST_STAGES = 6
_PROMISING = 1.25  # times the least work of any tiling
_SIMT_LOADS = 6  # the products that loading one of a warp's rows costs


def fastest_tiling(
    cores: Sequence[Core], operands: tuple[Matrix, Matrix], facts: DeviceFacts, params: Params
) -> Tiling:
    sets = [candidates(core, operands, facts, params) for core in cores]
    weighed = [(many, estimate(many, facts)) for many in sets]
    best, estimates = min(weighed, key=lambda each: np.min(each[1]))
    return pick(best, int(np.argmin(estimates)))


def pick(many: Tiling, which: int | np.ndarray) -> Tiling:
    """By an index, or by a mask."""
    columns = (
        np.broadcast_to(each, np.shape(many.tile.m))[which]
        for each in (*many.tile, *many.warp, many.stages, many.splits)
    )
    *sizes, stages, splits = (each if np.ndim(each) else int(each) for each in columns)
    return replace(many, tile=Shape(*sizes[:3]), warp=Shape(*sizes[3:]), stages=stages, splits=splits)


def candidates(core: Core, operands: tuple[Matrix, Matrix], facts: DeviceFacts, params: Params) -> Tiling:
    """Those worth weighing, as arrays. If none can work, they are kept, so that planning one names the rule."""
    problem, vectorize = core.problem, flag(params, "vectorize", True)
    if params.keys() & SHAPE_TUNABLES:
        shapes = [
            shapes_of(core, *given_tile(params, *tile), depth, params) for tile in _USUAL_TILES for depth in (4, 8)
        ]
        Tiling(core, operands, *shapes[-1], 2, vectorize).check_shapes()
        sizes = np.array([(*tile, *warp) for tile, warp in shapes]).T
    else:
        sizes = _catalogue(core.warp_grain, core.vector_k, core.sum_bytes * sets_of_sums(problem), core.multiply_adds)
        sizes = sizes[:, _is_promising(core, facts, *sizes[:2], *sizes[3:5])]
    many = Tiling(core, operands, Shape(*sizes[:3]), Shape(*sizes[3:]), 2, vectorize)
    for wanted in (
        lambda t: (t.tile.m % t.warp.m == 0) & (t.tile.n % t.warp.n == 0) & (t.threads <= facts.max_threads_per_block),
        lambda t: SCALE_BLOCK % t.tile.k == 0 if problem.is_block_scaled else True,
        lambda t: t.shared_bytes <= facts.shared_bytes_per_block,
        lambda t: t.sum_registers < t.most_registers,
        lambda t: t.registers <= t.most_registers,
        lambda t: (t.tile.k <= problem.k) | (t.tile.k == t.tile.k.min()),
    ):
        if np.any(kept := wanted(many)) and not np.all(kept):
            many = pick(many, kept)
    many = _with_splits(many, facts, params)
    if "stages" not in params:
        return replace(many, stages=_stages(many, facts))
    many = replace(many, stages=count(params, "stages", 2, least=2))
    return pick(many, fits) if np.any(fits := many.shared_bytes <= facts.shared_bytes_per_block) else many


@cache
def _catalogue(grain: Shape, vector_k: int, sum_bytes: int, multiply_adds: int) -> np.ndarray:
    """A column for each tiling: the tile's m, n and k, and the warp's. Tensor cores have no `multiply_adds`."""
    rows, is_simt = [], multiply_adds > 0
    warps = [*product(_GRAINS, _GRAINS), *[_SQUARE_SIMT_WARP] * is_simt]
    for (high, wide), depth in product(warps, _WARP_DEPTHS[: 3 if is_simt else None]):
        m, n, k = high * grain.m, wide * grain.n, depth * vector_k
        instructions = high * wide * (k * multiply_adds if is_simt else k // grain.k)
        is_even = n <= 4 * max(m, 16) and m <= 4 * max(n, 16)
        fits = m * n * sum_bytes <= 1.25 * SUM_BYTES_PER_WARP and instructions <= _LONGEST_UNROLLED
        if is_even and fits and k >= (1 if is_simt else 2) * grain.k:
            deep = (grid for grid in _WARP_GRIDS if 4 <= grid[2] * depth <= 64)
            rows += [(down * m, across * n, slices * k, m, n, k) for down, across, slices in deep]
    return np.array(rows).T


def _is_promising(core: Core, facts: DeviceFacts, tile_m: Any, tile_n: Any, warp_m: Any, warp_n: Any) -> Any:
    """Tilings that neither hang far over the edges nor load far more than they need."""
    problem, costs = core.problem, COSTS[core.unit]
    m, n = float(max(problem.m, 1)), float(max(problem.n, 1))
    down, across = -(-m // tile_m), -(-n // tile_n)
    products = (down * tile_m / core.products_per_clock) * (across * tile_n)
    products *= 1 + (_SIMT_LOADS * (1 / warp_m + 1 / warp_n) if core.math == "simt" else 0)
    loaded = (down * n + across * m) * problem.a.dtype.bits / 8
    least = (products + loaded * costs.l2) * problem.batch * problem.k / facts.sm_count  # if the SMs shared evenly
    fits = (tile_m < 2 * max(m, 16)) & (tile_n < 2 * max(n, 16))
    return fits & (least <= _PROMISING * least[fits].min() + costs.launch / 4)


def _with_splits(many: Tiling, facts: DeviceFacts, params: Params) -> Tiling:
    """Each again, with the splits that give an SM one, two or three blocks."""
    if "split_k" in params:
        return replace(many, splits=count(params, "split_k", 1))
    most = np.minimum(many.core.problem.k // (2 * many.tile.k), MOST_SPLITS)
    options = np.minimum(np.arange(4)[:, None] * facts.sm_count // np.maximum(many.blocks, 1), most).clip(1)
    turn, which = np.nonzero(np.diff(options, axis=0, prepend=0))
    return replace(pick(many, which), splits=options[turn, which])


def _stages(many: Tiling, facts: DeviceFacts) -> int:
    """As many as leave room for the blocks that an SM can run. Runs that go by registers gain little from more."""
    async_operands = sum(map(many.core.is_async, many.operands)) * (facts.capability >= (8, 0))
    resident = np.clip(-(-many.blocks * many.splits // facts.sm_count), 1, many.resident_by_registers)
    resident = np.minimum(resident, facts.shared_bytes_per_sm // (3 * many.stage_bytes + RESERVED_SHARED_BYTES)).clip(1)
    room = np.minimum(facts.shared_bytes_per_sm // resident - RESERVED_SHARED_BYTES, facts.shared_bytes_per_block)
    turns = -(-many.core.problem.k // (many.tile.k * many.splits))
    return np.clip(np.minimum(room // many.stage_bytes, turns + 1), 2, (2, 3, _MOST_STAGES)[async_operands])
