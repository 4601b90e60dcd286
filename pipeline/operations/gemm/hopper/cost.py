"""How long a variant of the Hopper kernel should take: its slowest resource, then what cannot overlap with the loop.

The constants are least-squares fits to sweeps on an H100; benchmarks/fit_costs.py fits them again. Only the order of
the estimates matters.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.operations.gemm.hopper.variant import BAND_ROWS, LINE_BYTES, Variant, ceil_div
from pipeline.operations.gemm.hopper.view import Operand

FITTED_MHZ = 1750
_FITTED_BANDWIDTH = 3.35e12


@dataclass(frozen=True)
class Costs:
    """In SM cycles, for each unit of the `Work` field of the same name."""

    tensor: float = 1
    starved: float = 0.118
    shared_reads: float = 0.00573
    instructions: float = 2.83
    steps: float = 113
    waits: float = 48.1
    register_loads: float = 6
    sparse_traffic: float = 0.00821
    sparse_turns: float = 0.00541
    sparse_steps: float = 161
    received: float = 0.00622
    fetched: float = 0.00489
    straddling: float = 0.0253
    split_sectors: float = 0.0041
    sparse_lines: float = 0.964
    metadata_lines: float = 1.02
    round_trips: float = 1890
    l2: float = 0.000579
    contested: float = 0.0595
    dram: float = 0.0743
    dram_runs: float = 0.321
    uneven: float = 0.00245
    reread: float = 0.0131
    power_tensor: float = 0.859
    power_shared: float = 0.00137
    power_l2: float = 0.000971
    power_dram: float = 0.00108
    launch: float = 8400
    ordering: float = 3660
    repacks: float = 3660
    repacked: float = 0.16
    first_stages: float = 0.0149
    cluster: float = 549
    cluster_blocks: float = 51.9
    boxed: float = 0.0267
    boxes: float = 79.8
    box_lines: float = 0.897
    unheld: float = 0.00707
    tile_changes: float = 341
    plain_stores: float = 1.22
    direct_stores: float = 2.29
    late_addends: float = 20
    cluster_sums: float = 0.0637
    workspace_meetings: float = 1320
    workspace_sums: float = 0.0459
    slices: float = 89.1
    collections: float = 956
    collected: float = 0.0376
    sharpness: float = 5.12  # of the maximum over the resources


class Work(NamedTuple):
    """What the busiest block does, or for a resource that all share, the total over the number of SMs."""

    tensor: float  # cycles of the tensor cores
    starved: float  # those that a short ring leaves open to a late load
    shared_reads: float  # bytes that wgmma reads
    instructions: float  # wgmmas of one consumer
    steps: float
    waits: float  # steps that end with the tensor cores drained
    register_loads: float  # words of A that each thread loads itself
    sparse_traffic: float  # bytes through shared memory, which a sparse loop keeps full
    sparse_turns: float  # bytes that one consumer reads
    sparse_steps: float  # after each, a consumer must fetch metadata before it can go on
    received: float  # bytes that arrive in shared memory
    fetched: float  # bytes asked of L2, after two neighbours have shared what they can
    straddling: float  # those in lines that lie across two of L2's
    split_sectors: float  # those in lines that may start within a sector
    sparse_lines: float  # that a block asks for itself: a sparse loop runs near the rate of its TMA
    metadata_lines: float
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
    ordering: float  # launches that reorder metadata
    repacks: float  # launches that copy an operand
    repacked: float  # bytes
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
    late_addends: float  # pairs of C that each thread loads only once it has its sums
    cluster_sums: float  # bytes
    workspace_meetings: float
    workspace_sums: float  # bytes
    slices: float
    collections: float
    collected: float  # bytes


_LOOP_FIELDS = Work._fields.index("launch")
COSTS = Costs()


def estimate_us(variant: Variant) -> float:
    return cycles(work_of(variant), COSTS) / FITTED_MHZ


def cycles(work: Work, costs: Costs) -> float:
    spent = Work(*(amount * getattr(costs, name) for name, amount in zip(Work._fields, work, strict=True)))
    resources = (
        spent.tensor + spent.starved,
        spent.shared_reads + spent.instructions + spent.steps + spent.waits + spent.register_loads,
        spent.sparse_traffic,
        spent.sparse_turns + spent.sparse_steps,
        spent.received
        + spent.fetched
        + spent.straddling
        + spent.split_sectors
        + spent.sparse_lines
        + spent.metadata_lines,
        spent.round_trips,
        spent.l2 + spent.contested,
        spent.dram + spent.dram_runs + spent.uneven + spent.reread,
        spent.power_tensor + spent.power_shared + spent.power_l2 + spent.power_dram,
    )
    return sum(each**costs.sharpness for each in resources) ** (1 / costs.sharpness) + sum(spent[_LOOP_FIELDS:])


def work_of(variant: Variant) -> Work:
    return Work(**_loop_work(variant), **_serial_work(variant))


def _loop_work(v: Variant) -> dict[str, float]:
    view, sms = v.view, v.facts.sm_count
    steps = v.waves * v.steps - v.tails.per_tile * v.tails.steps
    even_steps = v.tiles * view.k / v.tile_k / sms
    instructions = v.tile_k // view.instruction_k * v.bands
    tensor = instructions * v.consumers * v.tile_n / 2
    shared_reads = instructions * v.consumers * 32 * (BAND_ROWS + v.tile_n * (2 if view.e else 1))

    a_sharers, b_sharers = _sharers(v)
    a_bytes, b_bytes = _loaded(v.a_bytes, view.a, v.tile_m), _loaded(v.b_bytes, view.b, v.tile_n)
    a_issued, b_issued = steps * a_bytes / v.cluster_n, steps * b_bytes / v.cluster_m
    fetched = a_bytes / a_sharers + b_bytes / b_sharers

    a_total, b_total = view.a.lines.bytes / sms, view.b.lines.bytes / sms
    a_readers = max(v.patch_columns * v.cluster_n / a_sharers, 1)
    b_readers = max(v.patch_rows * v.cluster_m / b_sharers, 1)
    slowness = _FITTED_BANDWIDTH / (v.facts.bandwidth or _FITTED_BANDWIDTH)
    dram, reread = a_total + b_total, _reread_bytes(v) / sms
    return {
        "tensor": steps * tensor,
        "starved": steps * tensor / (v.stages - 1) ** 3,
        "shared_reads": steps * shared_reads,
        "instructions": steps * instructions,
        "steps": steps,
        "waits": 0 if v.runs_ahead else steps,
        "register_loads": steps * instructions * 4 if view.a.goes_by_registers else 0,
        "received": steps * (a_bytes + b_bytes),
        "fetched": steps * fetched,
        "straddling": a_issued * _straddles(view.a, v.tile_m) + b_issued * _straddles(view.b, v.tile_n),
        "split_sectors": a_issued * view.a.splits_sectors + b_issued * view.b.splits_sectors,
        "sparse_lines": steps * v.tile_m / v.cluster_n + b_issued / LINE_BYTES if view.e else 0,
        "metadata_lines": steps * v.tile_m if view.e and not v.orders_metadata else 0,
        "sparse_turns": steps * shared_reads / v.consumers if view.e else 0,
        "sparse_steps": steps if view.e else 0,
        "sparse_traffic": steps * (shared_reads + v.stage_bytes / 2) if view.e else 0,
        "round_trips": 1 if steps <= v.stages else steps / (v.stages - (1 if v.runs_ahead else 0.5)),
        "l2": even_steps * fetched,
        "contested": a_total * math.log2(a_readers) + b_total * math.log2(b_readers),
        "dram": slowness * dram,
        "dram_runs": slowness * (a_total / _run_bytes(v, view.a, v.tile_m) + b_total / _run_bytes(v, view.b, v.tile_n)),
        "uneven": slowness * dram * (steps / even_steps - 1),
        "reread": slowness * reread,
        "power_tensor": even_steps * tensor,
        "power_shared": even_steps * shared_reads,
        "power_l2": even_steps * fetched,
        "power_dram": dram + reread + view.d.bytes / sms,
    }


def _run_bytes(v: Variant, operand: Operand, rows: int) -> int:
    """How much of an operand one step reads in one piece."""
    size = v.view.input_bytes
    return min(rows * size, 4 * LINE_BYTES) if operand.transposed else v.tile_k * size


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
    start = math.gcd(lines.row_stride, v.d_columns if is_upright else v.tile_m) * lines.element_bytes
    straddles = 1 - math.gcd(LINE_BYTES, start) / LINE_BYTES
    return v.consumers * v.boxes * (BAND_ROWS if is_upright else v.box_columns) * (1 + straddles)


def _serial_work(v: Variant) -> dict[str, float]:
    d = v.view.d
    earlier_tiles = 0 if v.view.e else v.waves - 1  # a sparse loop leaves the tensor cores time to spare
    pieces = v.boxes or v.bands * v.d_columns // 8
    owned = ceil_div(pieces, v.split_k) / pieces
    elements = min(v.tile_m >> v.view.a.is_gated, d.rows) * min(v.d_columns, d.columns) * owned
    boxed_bytes = v.consumers * v.box_rows * v.boxes * v.box_columns * d.element_bytes * owned
    unheld_tiles = earlier_tiles * (1 - v.held_boxes / pieces)
    repacked = [operand.lines.bytes for operand in (v.view.a, v.view.b) if operand.is_repacked]
    exchanged = v.partial_bytes * (1 - owned + owned * (v.split_k - 1))
    return {
        "launch": 1,
        "ordering": v.orders_metadata,
        "repacks": len(repacked),
        "repacked": sum(repacked) / v.facts.sm_count,
        "first_stages": v.stage_bytes * v.blocks / v.facts.sm_count,
        "cluster": v.cluster_size > 1,
        "cluster_blocks": v.cluster_size - 1,
        "boxed": boxed_bytes,
        "boxes": v.boxes * owned * (1 + unheld_tiles),
        "box_lines": _box_lines(v) * earlier_tiles,
        "unheld": boxed_bytes * unheld_tiles,
        "tile_changes": earlier_tiles,
        "plain_stores": boxed_bytes / (32 * v.run_bytes) * v.waves if v.run_bytes else 0,
        "direct_stores": elements / 8 * v.waves if v.epilogue == "direct" else 0,
        "late_addends": v.bands * v.tile_n / 4 * owned * v.waves if v.view.c and not v.c_registers else 0,
        "cluster_sums": exchanged if v.schedule == "split_cluster" else 0,
        "workspace_meetings": v.schedule == "split_workspace",
        "workspace_sums": exchanged if v.schedule == "split_workspace" else 0,
        "slices": v.split_k - 1,
        "collections": v.tails.per_tile,
        "collected": v.tails.per_tile * v.partial_bytes,
    }
