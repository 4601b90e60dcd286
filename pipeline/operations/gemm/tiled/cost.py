"""How long each of many tilings should take: its slowest resource, then what cannot overlap with the loop.

The constants are least-squares fits to sweeps on an H100 and an H200; benchmarks/fit_costs.py fits them again.
Only the order of the estimates matters.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.estimates import Resources
from pipeline.operations.gemm.tiled.cores import VECTOR_BYTES
from pipeline.operations.gemm.tiled.plan import Tiling

_FITTED_BYTES_PER_CLOCK = 12.8  # of DRAM, for each SM
_SCHEDULERS = 4
_LINE_BYTES = 128


@dataclass(frozen=True)
class Costs:
    """In SM cycles, for each unit of the `Work` field of the same name."""

    products: float
    lone_products: float
    lined_products: float
    crowded_products: float
    starved_products: float
    long_products: float
    odd_products: float
    wide_products: float
    loads: float
    copies: float
    held_copies: float
    steps: float
    barriers: float
    turns: float
    chained: float
    blocks: float
    narrow_lines: float
    conversions: float = 6.64
    shared: float = 0.912
    received: float = 0.00782
    l2: float = 0.0173
    dram: float = 0.0685
    dram_runs: float = 0.807
    shared_lines: float = 0.00881
    round_trips: float = 1140
    launch: float = 9660
    starts: float = 326
    first_stages: float = 0.0493
    refills: float = 0.00811
    staged: float = 0.0135
    written: float = 0.0359
    meetings: float = 1520
    partials: float = 0.0768
    gathered: float = 0.0196
    splits: float = 29.7
    sharpness: float = 4.34  # of the maximum over the resources


class Work(NamedTuple):
    """What the busiest SM does, or for a resource that all share, the total over the number of SMs."""

    products: Any  # cycles of the cores
    lone_products: Any  # the same over the warps of a scheduler, which has nothing else to run while they wait
    lined_products: Any  # those whose operands are not transposed, and so meet in register banks
    crowded_products: Any  # more, since the last blocks go several at a time to the first SMs that are free
    starved_products: Any  # those that a short ring leaves open to a late load
    long_products: Any  # times the length of the loop, which may outgrow the instruction cache
    odd_products: Any  # for each side of a warp whose fragments do not load in the widest pieces
    wide_products: Any  # complex ones, times a warp's width over its height: they meet in banks too
    loads: Any  # from shared memory, by each scheduler
    copies: Any  # by cp.async
    held_copies: Any  # through registers
    steps: Any
    barriers: Any  # that no other block covers
    turns: Any  # of the ring, one after another
    chained: Any  # one warp's instructions in them
    conversions: Any  # to f64, by each scheduler
    shared: Any  # passes over the banks
    received: Any  # bytes
    l2: Any
    dram: Any
    dram_runs: Any  # contiguous pieces
    shared_lines: Any  # bytes of a neighbour's that come with a tile's, where it is narrower than a line of L2
    round_trips: Any  # to memory
    launch: Any
    blocks: Any
    narrow_lines: Any  # bytes that short lines lack of L2's: every block asks for the same few
    starts: Any  # round trips before a block's first product
    first_stages: Any  # bytes
    refills: Any  # bytes with which blocks fill their rings while no other multiplies
    staged: Any  # bytes of sums that pass through shared memory
    written: Any  # bytes of D
    meetings: Any  # of a tile's splits
    partials: Any  # bytes
    gathered: Any  # those that the last block of a tile reads
    splits: Any


_BY_UNIT = {  # simt, mma, dmma and widened; they share the rest
    "products": (0.74, 0.587, 0.758, 0.71),
    "lone_products": (0.32, 0.00862, 0.353, 0.321),
    "lined_products": (0.0795, 0.1, 0.1, 0.1),
    "crowded_products": (0.376, 0.193, 0.0628, 0.00854),
    "starved_products": (0.00671, 0.00782, 0.00595, 0.00663),
    "long_products": (0.0157, 0.00916, 0.00126, 0.00283),
    "odd_products": (0.0145, 0.0543, 0.0168, 0.0208),
    "wide_products": (0.03, 0.003, 0.000288, 0.00892),
    "loads": (0.99, 0.699, 0.0193, 1.25),
    "copies": (12.5, 8.68, 6.39, 7.99),
    "held_copies": (43.4, 64.7, 6, 6),
    "steps": (39.1, 9.37, 0.454, 9.25),
    "barriers": (4.17, 94.1, 11.7, 6.95),
    "turns": (50.3, 157, 102, 132),
    "chained": (5.47, 7.78, 6.29, 10.6),
    "blocks": (10, 10, 606, 10.7),
    "narrow_lines": (0.001, 0.001, 0.0309, 0.00707),
}
COSTS = {
    unit: Costs(**{name: values[at] for name, values in _BY_UNIT.items()})
    for at, unit in enumerate(("simt", "mma", "dmma", "widened"))
}
_FIRST_FIELDS = ("products", "turns", "conversions", "shared", "received", "l2", "dram", "round_trips", "launch")
cycles = Resources(Work._fields, *_FIRST_FIELDS).cycles


def estimate(tiling: Tiling, facts: DeviceFacts) -> Any:
    """In SM cycles."""
    return cycles(work_of(tiling, facts), COSTS[tiling.core.unit])


def work_of(tiling: Tiling, facts: DeviceFacts) -> Work:
    """The tiling's sizes may be arrays."""
    core, problem, sms = tiling.core, tiling.core.problem, facts.sm_count
    tile, warp, warps, splits = tiling.tile, tiling.warp, tiling.threads // 32, tiling.splits
    blocks = np.maximum(tiling.blocks, 1.0) * splits
    own_blocks = -(-blocks // sms)
    resident = np.clip(tiling.resident(facts), 1, own_blocks)
    rounds, turns = -(-own_blocks // resident), -(-max(problem.k, 1) // (tile.k * splits))
    warp_turns = own_blocks * turns * warps / _SCHEDULERS  # of each scheduler

    products = warp.m * warp.n * warp.k * _SCHEDULERS / core.products_per_clock
    loads = passes = copies = held_copies = received = l2 = dram = dram_runs = shared_lines = narrow_lines = 0.0
    sides = zip(tiling.operands, (problem.m, problem.n), tile[:2], warp[:2], (4, 8), strict=True)
    for matrix, extent, rows, warp_rows, lanes in sides:
        size = matrix.dtype.bits / 8
        its_loads, its_passes = core.fragment_loads(matrix, warp_rows, lanes)
        loads, passes = loads + its_loads * warp.k, passes + its_passes * warp.k
        is_whole = matrix.vectorized and not (core.turns(matrix) and core.is_async(matrix))
        pieces = tiling.runs_each(matrix, rows) * (1 if is_whole else core.vector_k)
        copies = copies + pieces * core.is_async(matrix)
        held_copies = held_copies + pieces * (not core.is_async(matrix))
        received += np.minimum(rows, extent) * tile.k * size
        l2 += extent / -(-max(extent, 1) // rows) * tile.k * size
        whole = extent * problem.k * size * problem.batch / sms
        dram += whole
        run_bytes = np.minimum((tile.k if matrix.major == "row" else rows) * size, 32 * VECTOR_BYTES)
        dram_runs += whole / run_bytes
        if matrix.major == "column":
            shared_lines += whole * np.maximum(_LINE_BYTES / run_bytes - 1, 0) * (rows < extent)
            narrow_lines += np.maximum(_LINE_BYTES - np.minimum(rows, extent) * size, 0) * tile.k
    is_async = all(map(core.is_async, tiling.operands))
    bytes_per_clock = facts.bandwidth / facts.clock_hz / sms if facts.bandwidth and facts.clock_hz else 0
    slowness = _FITTED_BYTES_PER_CLOCK / (bytes_per_clock or _FITTED_BYTES_PER_CLOCK)
    sum_bytes, is_split = tile.m * tile.n * core.staged_bytes, splits > 1
    return Work(
        products=warp_turns * products,
        lone_products=warp_turns * products * _SCHEDULERS / np.maximum(resident * warps, _SCHEDULERS),
        lined_products=warp_turns * products * sum(map(core.is_in_lines, tiling.operands)),
        crowded_products=warp_turns * products * (rounds * resident / own_blocks - 1),
        starved_products=warp_turns * products / (tiling.stages - 1) ** 2,
        long_products=warp_turns * products * (products / 2000) ** 2,
        odd_products=warp_turns * products * (np.sign(warp.m % 16) + np.sign(warp.n % 32)),
        wide_products=warp_turns * products * warp.n / warp.m * (problem.accumulator.parts - 1),
        loads=warp_turns * loads,
        copies=warp_turns * copies,
        held_copies=warp_turns * held_copies,
        steps=warp_turns,
        barriers=own_blocks * turns / resident,
        turns=rounds * turns,
        chained=rounds * turns * (loads + copies + held_copies),
        conversions=warp_turns * (warp.m + warp.n) * warp.k / 32 * problem.accumulator.parts * (core.unit == "widened"),
        shared=own_blocks * turns * (warps * passes + tiling.stage_bytes / 128),
        received=own_blocks * turns * received,
        l2=blocks * turns * l2 / sms,
        dram=slowness * dram,
        dram_runs=slowness * dram_runs,
        shared_lines=slowness * shared_lines,
        round_trips=rounds * turns / (tiling.stages - 1 if is_async else 1),
        launch=1,
        blocks=own_blocks,
        narrow_lines=blocks * turns * narrow_lines / sms,
        starts=own_blocks / resident * (1 if is_async else tiling.stages - 1),
        first_stages=resident * received,
        refills=own_blocks / resident * tiling.stage_bytes * (tiling.stages - 1),
        staged=own_blocks * sum_bytes * tiling.slices * (1 - tiling.stores_directly),
        written=-(-tiling.blocks // sms) * tile.m * tile.n * problem.d.dtype.bits / 8,
        meetings=is_split * own_blocks / resident,
        partials=is_split * own_blocks * sum_bytes,
        gathered=is_split * splits * sum_bytes * -(-tiling.blocks // sms),
        splits=splits - 1,
    )
