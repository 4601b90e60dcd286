"""What a variant of the Hopper kernel asks of each resource. cost.py puts a price on it."""

import math
from typing import NamedTuple

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.hopper.variant import BAND_ROWS, Variant, ceil_div
from pipeline.operations.gemm.hopper.view import LINE_BYTES, Matrix, Operand

FITTED_BANDWIDTH = 3.35e12


class Work(NamedTuple):
    """What the busiest block does, or for a resource that all share, the total over the number of SMs."""

    tensor: float  # cycles of the tensor cores
    starved: float  # those that a short ring leaves open to a late load
    shared_reads: float  # bytes that wgmma reads
    shared_writes: float  # that TMA writes, through the same banks
    instructions: float  # wgmmas of one consumer
    steps: float
    waits: float  # steps that end with the tensor cores drained
    register_loads: float  # words of A that each thread loads itself
    promoted: float  # sums that a thread adds to its own registers
    scale_products: float  # that it forms to do so
    promotions: float  # each waits for the tensor cores to drain
    promoting_tensor: float  # their cycles for one consumer, which does nothing else meanwhile
    sparse_traffic: float  # bytes through shared memory, which a sparse loop keeps full
    sparse_turns: float  # bytes that one consumer reads
    sparse_steps: float  # after each, a consumer must fetch metadata before it can go on
    received: float  # bytes that arrive in shared memory
    fetched: float  # bytes asked of L2, after two neighbours have shared what they can
    copies: float  # that TMA is given
    gathers: float  # those from a convolution's tensor, by the loader that has more
    gathers_across: float  # those of them that make a transposed B
    straddling: float  # bytes in lines that lie across two of L2's
    split_sectors: float  # those in lines that may start within a sector
    zeroed: float  # bytes past the edge, which TMA is slow to fill with zeros
    untrimmed: float  # the same, in whole lines of a convolution's operand
    sparse_lines: float  # that a block asks for itself: a sparse loop runs near the rate of its TMA
    metadata_lines: float
    round_trips: float  # to memory, one for each turn of the ring
    l2: float
    l2_straddling: float
    contested: float  # bytes on their way from DRAM that several blocks ask for
    dram: float
    dram_results: float  # bytes of C and D
    dram_runs: float  # contiguous pieces
    overlapping: float  # bytes that a neighbour's boxes hold too
    dram_straddling: float  # bytes in lines that lie across two of L2's
    uneven: float  # bytes that the busiest block streams beyond an even share
    reread: float  # bytes that later waves fetch from DRAM again
    power_tensor: float  # the clock drops under load, so the total work counts too
    power_promoted: float  # additions of one thread of each consumer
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
    parked: float  # those that it only puts in shared memory
    tile_changes: float
    plain_stores: float  # instructions, where TMA cannot store D
    direct_stores: float  # sectors
    late_addends: float  # pairs of C that each thread loads only once it has its sums
    staged_c: float  # bytes that come through the ring
    cluster_sums: float  # bytes
    workspace_meetings: float
    workspace_writes: float  # bytes
    workspace_sums: float  # bytes
    workspace_reads: float  # by each thread
    slices: float
    collections: float
    collected: float  # bytes
    spilled: float  # registers that adding partial sums is short of
    handed_over: float  # bytes of a helper
    helped: float  # whether tiles have tails


def dram_slowness(facts: DeviceFacts) -> float:
    return FITTED_BANDWIDTH / (facts.bandwidth or FITTED_BANDWIDTH)


def work_of(variant: Variant) -> Work:
    return Work(**_loop_work(variant), **_serial_work(variant))


def _loop_work(v: Variant) -> dict[str, float]:
    view, sms = v.view, v.facts.sm_count
    steps = v.waves * v.steps - v.tails.per_tile * v.tails.steps
    even_steps = v.tiles * view.k / v.tile_k / sms
    instructions = v.tile_k // view.instruction_k * v.bands
    tensor = instructions * v.consumers * v.tile_n / 2
    shared_reads = instructions * v.consumers * 32 * (BAND_ROWS + v.tile_n * (2 if view.e else 1))

    promotions = steps * v.bands * view.promotes

    a_sharers, b_sharers = _sharers(v)
    a_bytes, b_bytes = _loaded(v.a_bytes, view.a, v.tile_m), _loaded(v.b_bytes, view.b, v.tile_n)
    a_issued, b_issued = steps * a_bytes / v.cluster_n, steps * b_bytes / v.cluster_m
    fetched = a_bytes / a_sharers + b_bytes / b_sharers

    past_edge = _past_edge(view.a, view.rows) / v.cluster_n + _past_edge(view.b, view.columns) / v.cluster_m
    untrimmed = _untrimmed(view.a, view.rows, v.tile_m) + _untrimmed(view.b, view.columns, v.tile_n)
    a_boxes, b_boxes = _boxes(view.a, v.tile_m, v), _boxes(view.b, v.tile_n, v)
    overlap = view.b.transposed * (v.patch_columns > 1) * (-v.tile_n % BAND_ROWS) / v.tile_n
    a_straddles, b_straddles = _straddles(view.a, v.tile_m), _straddles(view.b, v.tile_n)
    a_total, b_total = view.a.lines.bytes / sms, view.b.lines.bytes / sms
    a_readers = max(v.patch_columns * v.cluster_n / a_sharers, 1)
    b_readers = max(v.patch_rows * v.cluster_m / b_sharers, 1)
    slowness = dram_slowness(v.facts)
    dram, reread = a_total + b_total, _reread_bytes(v) / sms
    return {
        "tensor": steps * tensor,
        "starved": steps * tensor / (v.stages - 1) ** 3,
        "shared_reads": steps * shared_reads,
        "shared_writes": steps * (v.a_bytes + v.b_bytes),
        "instructions": steps * instructions,
        "steps": steps,
        "waits": 0 if v.runs_ahead else steps,
        "register_loads": steps * instructions * 4 if view.a.goes_by_registers else 0,
        "promoted": promotions * v.band_registers,
        "scale_products": steps * v.bands * 2 * v.tile_n / max(v.scale_run, 4) * view.is_block_scaled,
        "promotions": promotions,
        "promoting_tensor": view.promotes * steps * tensor / v.consumers,
        "received": steps * (a_bytes + b_bytes),
        "gathers": steps * max(a_boxes * view.a.is_implicit, b_boxes * view.b.is_implicit),
        "gathers_across": steps * b_boxes * view.b.is_implicit * view.b.transposed,
        "copies": steps * (a_boxes + b_boxes),
        "fetched": steps * fetched,
        "straddling": a_issued * a_straddles + b_issued * b_straddles,
        "split_sectors": a_issued * view.a.splits_sectors + b_issued * view.b.splits_sectors,
        "untrimmed": steps / v.waves * v.tile_k * view.input_bytes * untrimmed,
        "zeroed": steps / v.waves * v.tile_k * view.input_bytes * past_edge,
        "l2_straddling": even_steps * (a_bytes * a_straddles / v.cluster_n + b_bytes * b_straddles / v.cluster_m),
        "sparse_lines": steps * v.tile_m / v.cluster_n + b_issued / LINE_BYTES if view.e else 0,
        "metadata_lines": steps * v.tile_m if view.e and not v.orders_metadata else 0,
        "sparse_turns": steps * shared_reads / v.consumers if view.e else 0,
        "sparse_steps": steps if view.e else 0,
        "sparse_traffic": steps * (shared_reads + v.stage_bytes / 2) if view.e else 0,
        "round_trips": 1 if steps <= v.stages else steps / (v.stages - (1 if v.runs_ahead else 0.5)),
        "l2": even_steps * fetched,
        "contested": a_total * math.log2(a_readers) + b_total * math.log2(b_readers),
        "dram": slowness * dram,
        "dram_straddling": slowness * (a_total * a_straddles + b_total * b_straddles),
        "overlapping": slowness * b_total * overlap,
        "dram_results": slowness * view.d.bytes * (1 + bool(view.c)) / sms,
        "dram_runs": slowness * (a_total / _run_bytes(v, view.a, v.tile_m) + b_total / _run_bytes(v, view.b, v.tile_n)),
        "uneven": slowness * dram * (steps / even_steps - 1),
        "reread": slowness * reread,
        "power_tensor": even_steps * tensor,
        "power_promoted": even_steps * v.consumers * v.bands * v.band_registers * view.promotes,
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


def _boxes(operand: Operand, rows: int, v: Variant) -> int:
    return ceil_div((rows if operand.transposed else v.tile_k) * v.view.input_bytes, v.line_bytes(operand))


def _past_edge(operand: Operand, extent: int) -> int:
    """The rows that its last box asks for and it lacks."""
    return -extent % (operand.line_across // operand.lines.element_bytes) if operand.transposed else 0


def _untrimmed(operand: Operand, extent: int, tile: int) -> int:
    return -extent % tile if operand.is_implicit and not operand.transposed and extent > tile else 0


def _straddles(operand: Operand, rows: int) -> float:
    """The share of an operand's lines that do not start on a line of L2."""
    lines = operand.lines
    pitch = 0 if operand.is_repacked else lines.row_stride
    tile_step = rows if operand.transposed and rows < lines.columns else 0
    return _misaligned(lines, pitch, tile_step)


def _misaligned(lines: Matrix, pitch: int, tile_step: int) -> float:
    """The share of starts that lie within a line of L2. Both steps are in elements."""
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
    straddles = _misaligned(lines, lines.row_stride, v.d_columns if is_upright else v.tile_m)
    return v.consumers * v.boxes * (BAND_ROWS if is_upright else v.box_columns) * (1 + straddles)


def _serial_work(v: Variant) -> dict[str, float]:
    d = v.view.d
    earlier_tiles = 0 if v.view.e else v.waves - 1  # a sparse loop leaves the tensor cores time to spare
    pieces = v.boxes or v.bands * v.d_columns // 8
    owned = ceil_div(pieces, v.split_k) / pieces
    elements = min(v.tile_m >> v.view.a.is_gated, d.rows) * min(v.d_columns, d.columns) * owned
    boxed_bytes = v.consumers * v.box_rows * v.boxes * v.box_columns * d.element_bytes * owned
    unheld_tiles = 0 if v.parks else earlier_tiles * (1 - v.held_boxes / pieces)
    repacked = [operand.lines.bytes for operand in (v.view.a, v.view.b) if operand.is_repacked]
    in_workspace = v.schedule == "split_workspace"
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
        "parked": boxed_bytes * earlier_tiles * v.parks,
        "tile_changes": earlier_tiles,
        "plain_stores": boxed_bytes / (32 * v.run_bytes) * v.waves if v.run_bytes else 0,
        "direct_stores": elements / 8 * v.waves if v.epilogue == "direct" else 0,
        "late_addends": v.bands * v.tile_n / 4 * owned * v.waves if v.loads_c_late else 0,
        "staged_c": boxed_bytes * v.waves * v.stages_c,
        "cluster_sums": exchanged if v.schedule == "split_cluster" else 0,
        "workspace_writes": v.partial_bytes * v.blocks / v.facts.sm_count * in_workspace,
        "workspace_meetings": in_workspace,
        "workspace_reads": v.sum_registers / 4 * owned * (v.split_k - 1) * in_workspace,
        "workspace_sums": v.partial_bytes * owned * (v.split_k - 1) * in_workspace,
        "slices": v.split_k - 1,
        "collections": v.tails.per_tile,
        "helped": v.tails.per_tile > 0,
        "handed_over": v.tails.per_helper * v.partial_bytes,
        "spilled": max(v.sum_registers + 64 - v.consumer_registers, 0) * (v.split_k > 1 or v.tails.per_tile > 0),
        "collected": v.tails.per_tile * v.partial_bytes,
    }
