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

    tensor: float = 1.01
    shared_reads: float = 0.00407
    instructions: float = 9.73
    steps: float = 79.5
    waits: float = 91.6
    received: float = 0.00857
    fetched: float = 0.00297
    straddling: float = 0.0319
    narrow_lines: float = 2
    round_trips: float = 1990
    l2: float = 0.000801
    contested: float = 0.0605
    dram: float = 0.0747
    dram_runs: float = 0.356
    uneven: float = 0.00268
    reread: float = 0.0128
    power_tensor: float = 0.843
    power_shared: float = 0.00129
    power_l2: float = 0.00142
    power_dram: float = 0.000848
    launch: float = 8370
    first_stages: float = 0.0122
    cluster: float = 637
    cluster_blocks: float = 47.4
    boxed: float = 0.0244
    boxes: float = 101
    box_lines: float = 0.93
    unheld: float = 0.016
    tile_changes: float = 372
    plain_stores: float = 2.08
    direct_stores: float = 2.38
    cluster_sums: float = 0.0632
    workspace_meetings: float = 1440
    workspace_sums: float = 0.0421
    slices: float = 88.3
    collections: float = 931
    collected: float = 0.0381
    sharpness: float = 5.11  # of the maximum over the resources


class Work(NamedTuple):
    """What the busiest block does, or for a resource that all share, the total over the number of SMs."""

    tensor: float  # cycles of the tensor cores
    shared_reads: float  # bytes that wgmma reads
    instructions: float  # wgmmas of one consumer
    steps: float
    waits: float  # steps that end with the tensor cores drained
    received: float  # bytes that arrive in shared memory
    fetched: float  # bytes asked of L2, after two neighbours have shared what they can
    straddling: float  # those in lines that lie across two of L2's
    narrow_lines: float  # of a sparse A and its metadata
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
    first_stages: float  # bytes
    cluster: float
    cluster_blocks: float
    boxed: float  # bytes of the last tile
    boxes: float  # that the loop waits for
    box_lines: float  # of L2 that the boxes of earlier tiles touch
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
        spent.shared_reads + spent.instructions + spent.steps + spent.waits,
        spent.received + spent.fetched + spent.straddling + spent.narrow_lines,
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
    narrow_lines = v.tile_m * (1 + (v.a_bytes < v.tile_m * LINE_BYTES) / v.cluster_n) if view.e else 0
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
        *(
            steps * each
            for each in (
                tensor,
                shared_reads,
                instructions,
                1,
                v.consumers > 1,
                a_bytes + b_bytes,
                fetched,
                straddling,
                narrow_lines,
            )
        ),
        1 if steps <= v.stages else steps / (v.stages - 1 + (v.consumers > 1) / 2),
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


def _box_lines(v: Variant) -> float:
    lines = v.view.d_lines
    if lines is None:
        return 0
    is_upright = lines is v.view.d
    start = math.gcd(lines.row_stride, v.tile_n if is_upright else v.tile_m) * lines.element_bytes
    straddles = 1 - math.gcd(LINE_BYTES, start) / LINE_BYTES
    return v.consumers * v.boxes * (BAND_ROWS if is_upright else v.box_columns) * (1 + straddles)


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
        _box_lines(v) * earlier,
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
