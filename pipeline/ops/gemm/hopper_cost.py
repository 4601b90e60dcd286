"""How long a variant of the Hopper kernel should take: its slowest resource, then what cannot overlap with the loop.

The constants are least-squares fits to sweeps of random shapes on an H100. Only the order of the estimates matters.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.ops.gemm.hopper_variant import BAND_ROWS, LINE_BYTES, Variant, ceil_div
from pipeline.ops.gemm.hopper_view import Operand

_FITTED_BANDWIDTH = 3.35e12


@dataclass(frozen=True)
class Costs:
    """In SM cycles, for each unit of the `Work` field of the same name."""

    tensor: float = 1.03
    shared_reads: float = 0.00548
    instructions: float = 1.49
    steps: float = 93.1
    received: float = 0.00736
    fetched: float = 0.00115
    straddling: float = 0.0307
    round_trips: float = 1670
    l2: float = 0.00261
    contested: float = 0.0591
    dram: float = 0.0729
    dram_runs: float = 0.268
    uneven: float = 0.00273
    reread: float = 0.0215
    power_tensor: float = 0.757
    power_shared: float = 0.000714
    power_l2: float = 0.000852
    power_dram: float = 0.0045
    launch: float = 8440
    first_stage: float = 0.0162
    cluster: float = 537
    cluster_blocks: float = 69.5
    boxed: float = 0.00531
    boxes: float = 92.3
    unheld: float = 0.0313
    tile_changes: float = 554
    plain_stores: float = 1.37
    direct_stores: float = 2.17
    cluster_sums: float = 0.0529
    workspace_meetings: float = 772
    workspace_sums: float = 0.0429
    slices: float = 73.4
    collections: float = 1500
    collected: float = 0.0333
    sharpness: float = 4.13  # of the maximum over the resources


class Work(NamedTuple):
    """What the busiest block does, or for a resource that all share, the total over the number of SMs."""

    tensor: float  # cycles of the tensor cores
    shared_reads: float  # bytes that wgmma reads
    instructions: float  # wgmmas of one consumer
    steps: float
    received: float  # bytes that arrive in shared memory
    fetched: float  # bytes asked of L2, after two neighbours have shared what they can
    straddling: float  # those in lines that lie across two of L2's
    round_trips: float  # to memory, one for each turn of the ring
    l2: float
    contested: float  # bytes on their way from DRAM that several blocks ask for
    dram: float
    dram_runs: float  # contiguous pieces
    uneven: float  # bytes that the busiest block streams beyond an even share
    reread: float  # bytes that later waves fetch from DRAM again
    power_tensor: float  # the clock drops under load, so the total work counts too
    power_shared: float
    power_l2: float
    power_dram: float
    launch: float
    first_stage: float  # bytes
    cluster: float
    cluster_blocks: float
    boxed: float  # bytes of the last tile
    boxes: float  # that the loop waits for
    unheld: float  # bytes of earlier tiles that it waits for
    tile_changes: float
    plain_stores: float  # instructions, where TMA cannot store D
    direct_stores: float  # sectors
    cluster_sums: float  # bytes
    workspace_meetings: float
    workspace_sums: float  # bytes
    slices: float
    collections: float
    collected: float  # bytes


_LOOP_FIELDS = Work._fields.index("launch")
COSTS = Costs()


def estimate_us(variant: Variant) -> float:
    return cycles(work_of(variant), COSTS) / 1750


def cycles(work: Work, costs: Costs) -> float:
    spent = Work(*(amount * getattr(costs, name) for name, amount in zip(Work._fields, work, strict=True)))
    resources = (
        spent.tensor,
        spent.shared_reads + spent.instructions + spent.steps,
        spent.received + spent.fetched + spent.straddling,
        spent.round_trips,
        spent.l2 + spent.contested,
        spent.dram + spent.dram_runs + spent.uneven + spent.reread,
        spent.power_tensor + spent.power_shared + spent.power_l2 + spent.power_dram,
    )
    return sum(each**costs.sharpness for each in resources) ** (1 / costs.sharpness) + sum(spent[_LOOP_FIELDS:])


def work_of(variant: Variant) -> Work:
    return Work(*_loop_work(variant), *_serial_work(variant))


def _loop_work(v: Variant) -> tuple[float, ...]:
    view, sms = v.view, v.facts.sm_count
    steps = v.waves * v.steps - v.tails.per_tile * v.tails.steps
    steps_each_sm = v.tiles * view.k / v.tile_k / sms
    instructions = v.tile_k // view.instruction_k * v.bands
    tensor = instructions * v.consumers * v.tile_n / 2
    shared_reads = instructions * v.consumers * 32 * (BAND_ROWS + v.tile_n * (2 if view.e else 1))

    a_sharers, b_sharers = _sharers(v)
    a_bytes, b_bytes = _loaded(v.a_bytes, view.a, v.tile_m), _loaded(v.b_bytes, view.b, v.tile_n)
    fetched = a_bytes / a_sharers + b_bytes / b_sharers
    straddling = (
        a_bytes * _straddles(view.a, v.tile_m) / v.cluster_n + b_bytes * _straddles(view.b, v.tile_n) / v.cluster_m
    )
    a_total, b_total = view.a.lines.bytes / sms, view.b.lines.bytes / sms
    a_readers = v.patch_columns * v.cluster_n / a_sharers
    b_readers = v.patch_rows * v.cluster_m / b_sharers

    slowness = _FITTED_BANDWIDTH / (v.facts.bandwidth or _FITTED_BANDWIDTH)
    depth = v.tile_k * view.input_bytes
    runs = sum(
        total / (min(rows * view.input_bytes, 4 * LINE_BYTES) if operand.transposed else depth)
        for total, operand, rows in ((a_total, view.a, v.tile_m), (b_total, view.b, v.tile_n))
    )
    reread = _reread_bytes(v) / sms
    return (
        *(steps * each for each in (tensor, shared_reads, instructions, 1, a_bytes + b_bytes, fetched, straddling)),
        max(steps / (v.stages - 1 + (v.consumers > 1) / 2), 1),
        steps_each_sm * fetched,
        a_total * math.log2(max(a_readers, 1)) + b_total * math.log2(max(b_readers, 1)),
        *(
            slowness * each
            for each in (a_total + b_total, runs, (a_total + b_total) * (steps / steps_each_sm - 1), reread)
        ),
        *(steps_each_sm * each for each in (tensor, shared_reads, fetched)),
        a_total + b_total + reread + view.d.bytes / sms,
    )


def _sharers(v: Variant) -> tuple[int, int]:
    """How many blocks fetch each tile of A, and of B, as one. Two neighbours do so even without a cluster."""
    if v.sharers > 1 or v.split_k > 1:
        return v.cluster_n, v.cluster_m
    if (height := min(v.group, v.patch_rows)) > 1:
        return 1, 2 - height % 2
    return 2 - v.patch_columns % 2, 1


def _loaded(tile_bytes: int, operand: Operand, rows: int) -> float:
    """Lines past the edge are not loaded."""
    return tile_bytes if operand.transposed else tile_bytes * min(operand.lines.rows / rows, 1)


def _straddles(operand: Operand, rows: int) -> float:
    """The share of an operand's lines that do not start on a line of L2."""
    lines = operand.lines
    pitch = 0 if operand.is_repacked else lines.row_stride
    tile_step = rows if operand.transposed and rows < lines.columns else 0
    return 1 - math.gcd(LINE_BYTES, math.gcd(pitch, tile_step) * lines.element_bytes) / LINE_BYTES


def _reread_bytes(v: Variant) -> float:
    a, b = v.view.a.lines.bytes, v.view.b.lines.bytes
    if v.waves == 1 or min(a, b) < v.facts.l2_bytes / 4:
        return 0
    width = ceil_div(v.slots // v.sharers, v.group)
    return (v.patch_rows / v.group - 1) * b + max(v.patch_columns / width - 1, 0) * a


def _serial_work(v: Variant) -> tuple[float, ...]:
    d, split, earlier = v.view.d, v.split_k, v.waves - 1
    is_boxed, in_cluster, in_workspace = (
        v.epilogue == "boxed",
        v.schedule == "split_cluster",
        v.schedule == "split_workspace",
    )
    pieces = v.boxes or v.bands * v.tile_n // 8
    owned = ceil_div(pieces, split) / pieces
    elements = min(v.tile_m, d.rows) * min(v.tile_n, d.columns) * owned
    boxed_bytes = v.padded_m * v.boxes // v.bands * v.box_columns * d.element_bytes * owned
    unheld = earlier * (1 - v.held_boxes / pieces)
    summed = v.partial_bytes * (1 - owned + owned * (split - 1))
    return (
        1,
        v.stage_bytes * v.blocks / v.facts.sm_count,
        v.cluster_size > 1,
        v.cluster_size - 1,
        boxed_bytes,
        v.boxes * owned * (1 + unheld),
        boxed_bytes * unheld,
        earlier,
        boxed_bytes / (32 * v.run_bytes) * v.waves if v.run_bytes else 0,
        0 if is_boxed else elements / 8 * v.waves,
        summed * in_cluster,
        in_workspace,
        summed * in_workspace,
        split - 1,
        v.tails.per_tile,
        v.tails.per_tile * v.partial_bytes,
    )
