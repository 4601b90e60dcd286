"""What a variant of the Hopper kernel asks of each resource. cost.py puts a price on it."""

import math
from typing import NamedTuple

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.hopper.variant import BAND_ROWS, Variant, ceil_div
from pipeline.operations.gemm.hopper.view import LINE_BYTES, SECTOR_BYTES, Matrix, Operand
from pipeline.operations.gemm.problem import SCALE_BLOCK

_FITTED_BANDWIDTH = 3.35e12
_WIDE = 160
_SHORT_SLICE = 32 * LINE_BYTES
_LONG_LOOP = 128 * LINE_BYTES


class Work(NamedTuple):
    """What the busiest block does, or for a resource that all share, the total over the number of SMs."""

    tensor: float  # cycles of the tensor cores
    starved: float  # those that a short ring leaves open to a late load
    shared_reads: float  # bytes that wgmma reads
    instructions: float  # wgmmas of one consumer
    lone_products: float  # cycles of the tensor cores for one wide consumer, whose gaps no other fills
    sparse_stages: float  # bytes: a sparse loop reads so much that TMA's writes get in its way
    waits: float  # steps that end with the tensor cores drained
    register_loads: float  # words of A that each thread loads itself
    column_scales: float  # steps in which a consumer reads a block scale for each column
    promoting_tensor: float  # their cycles for one consumer that promotes, and does nothing else meanwhile
    promoted_ahead: float  # sums that a thread adds while its next are made
    promotions: float
    scale_products: float  # that a thread forms
    received: float  # bytes that arrive in shared memory
    straddling: float  # those that a block asks for in lines that lie across two of L2's
    cut_sectors: float  # those in lines that may start within a sector
    narrow_lines: float  # that it asks for beyond what whole ones would need
    stub_lines: float  # that it asks for. Every block wants the same few sectors at once
    metadata_lines: float
    stored: float  # bytes of D
    round_trips: float  # to memory, one for each turn of the ring
    phase_copies: float  # a loader of a strided dgrad takes long to place each
    l2: float  # bytes asked of it, after neighbours have merged what they can
    drifted: float  # those merged bytes that are asked for apart after all, as neighbours lose step in a long loop
    gathered: float  # bytes of a convolution's tensor, which merge less well
    contested: float  # bytes on their way from DRAM, for each doubling of the blocks that ask for them apart
    dram: float
    dram_results: float  # bytes of C and D
    unpaired: float  # bytes that more than two neighbouring blocks ask for
    read_twice: float  # bytes that two blocks each load, which meet in L2 only while those keep in step
    misaligned: float  # bytes in lines that lie across two of L2's
    dram_runs: float  # contiguous pieces
    uneven: float  # bytes that the busiest block streams beyond an even share
    reread: float  # bytes that later waves fetch from DRAM again
    power_tensor: float  # the clock drops under load, so the total work counts too
    power_promoted: float  # additions of one thread of each consumer
    power_shared: float
    power_l2: float
    launch: float
    copies: float  # launches that repack an operand or its metadata
    waited_for: float  # whether the product is cooperative, and so cannot start beside them
    repacked: float  # bytes
    scattered: float  # bytes that neighbours would have merged, had they not started apart, behind the repacking
    stages: float
    first_stages: float  # bytes
    cluster: float
    split_sectors: float  # cut_sectors again, for the part that nothing hides
    half_steps: float  # of half a line
    crowded_scales: float  # cycles of the tensor cores beside three consumers that are short of registers
    idle_phases: float  # those lost while the phases of a strided dgrad end at different times
    boxed: float  # bytes of the last tile
    boxes: float  # that the loop waits for
    box_lines: float  # of L2 that the boxes of earlier tiles touch
    unheld: float  # bytes of earlier tiles that it waits for
    parked: float  # those that it only puts in shared memory
    tile_changes: float
    plain_stores: float  # instructions, where TMA cannot store D
    direct_stores: float  # sectors
    late_addends: float  # pairs of C that each thread loads only once it has its sums
    split_addends: float  # elements of C that threads load themselves, beside a split
    split_depth: float  # doublings of the slices
    cluster_sums: float  # bytes
    meetings: float  # in the workspace, after a short loop; a long one hides them
    workspace_writes: float  # bytes
    helped: float  # whether tiles have tails
    collected: float  # bytes
    handed_over: float  # bytes of a helper


def dram_slowness(facts: DeviceFacts) -> float:
    return _FITTED_BANDWIDTH / (facts.bandwidth or _FITTED_BANDWIDTH)


def work_of(variant: Variant) -> Work:
    return Work(**_loop_work(variant), **_memory_work(variant), **_serial_work(variant))


def _loop_work(v: Variant) -> dict[str, float]:
    view, steps = v.view, v.longest_steps
    instructions = v.tile_k // view.instruction_k * v.bands
    tensor = instructions * v.consumers * v.tile_n / 2
    shared_reads = instructions * v.consumers * 32 * (BAND_ROWS + v.tile_n * (2 if view.e else 1))
    is_crowded = view.is_block_scaled and v.consumers == 3 and v.scale_run < SCALE_BLOCK
    return {
        "tensor": steps * tensor,
        "starved": steps * tensor / (v.stages - 1) ** 3,
        "shared_reads": steps * shared_reads,
        "instructions": steps * instructions,
        "lone_products": steps * tensor * (v.consumers == 1 and v.tile_n > _WIDE),
        "sparse_stages": steps * v.stage_bytes if view.e else 0,
        "phase_copies": view.is_scattered and steps * max(_copies(v, view.a, v.tile_m), _copies(v, view.b, v.tile_n)),
        "waits": 0 if v.runs_ahead else steps,
        "register_loads": steps * instructions * 4 if view.a.goes_by_registers else 0,
        "column_scales": steps * v.consumers * (view.is_block_scaled and view.swapped),
        "promoting_tensor": (view.promotes and not v.promotes_ahead) * steps * tensor / v.consumers,
        "promoted_ahead": v.promotes_ahead * steps * v.bands * v.band_registers,
        "promotions": view.promotes * steps * v.bands * v.tile_n / v.wgmma_n,
        "scale_products": steps * v.bands * 2 * v.tile_n / max(v.scale_run, 4) if view.is_block_scaled else 0,
        "crowded_scales": steps * tensor * is_crowded,
        "half_steps": steps * (v.tile_k * view.input_bytes < LINE_BYTES),
        "idle_phases": view.is_scattered and steps * tensor * (v.waves * v.blocks / v.tiles - 1 + 1 / v.waves),
        "round_trips": 1 if steps <= v.stages else steps / (v.stages - (1 if v.runs_ahead else 0.5)),
        "power_tensor": v.even_steps * tensor,
        "power_promoted": v.even_steps * v.consumers * v.bands * v.band_registers * view.promotes,
        "power_shared": v.even_steps * shared_reads,
    }


def _memory_work(v: Variant) -> dict[str, float]:
    view, sms, steps = v.view, v.facts.sm_count, v.longest_steps
    (a_paired, b_paired), (a_merged, b_merged) = _paired_blocks(v), v.merged_blocks(v.group)
    received = straddling = cut_sectors = narrow_lines = stub_lines = l2 = merges = gathered = contested = 0.0
    dram = unpaired = read_twice = misaligned = dram_runs = 0.0
    for operand, rows, tile_bytes, sharers, paired, merged, readers in (
        (view.a, v.tile_m, v.a_bytes, v.cluster_n, a_paired, a_merged, v.patch_columns * v.cluster_n),
        (view.b, v.tile_n, v.b_bytes, v.cluster_m, b_paired, b_merged, v.patch_rows * v.cluster_m),
    ):
        lines, line_bytes = operand.lines, v.line_bytes(operand)
        loaded = tile_bytes if operand.transposed else tile_bytes * min(lines.rows / rows, 1)  # none past the edge
        tile_step = rows if operand.transposed and rows < lines.columns else 0
        alignment = _alignment(lines, 0 if operand.is_repacked else lines.row_stride, tile_step)
        run_bytes = min(rows * view.input_bytes, 4 * LINE_BYTES) if operand.transposed else v.tile_k * view.input_bytes
        asked, whole = steps * loaded / sharers, lines.bytes / sms
        received += steps * loaded
        straddles = max(1 - alignment / line_bytes, 0)
        straddling += asked * straddles
        cut_sectors += asked * (alignment < SECTOR_BYTES)
        narrow_lines += asked / line_bytes - asked / LINE_BYTES
        stub_lines += v.even_steps * v.tile_k / sharers * operand.has_stub_lines
        l2 += v.even_steps * loaded / merged
        merges += v.even_steps * loaded * (1 / sharers - 1 / merged)
        gathered += v.even_steps * loaded / sharers * operand.is_implicit
        contested += whole * math.log2(max(readers / merged, 1))
        dram += whole
        unpaired += whole * (readers > paired)
        read_twice += whole * (readers == 2 and sharers == 1)
        misaligned += whole * straddles
        dram_runs += whole / run_bytes
    slowness = dram_slowness(v.facts)
    return {
        "received": received,
        "straddling": straddling,
        "cut_sectors": cut_sectors,
        "split_sectors": cut_sectors,
        "narrow_lines": narrow_lines,
        "stub_lines": stub_lines,
        "metadata_lines": steps * v.tile_m if view.e and not v.orders_metadata else 0,
        "stored": v.waves * v.tile_m * v.tile_n * view.d.element_bytes,
        "l2": l2,
        "drifted": merges * _drift(v),
        "scattered": merges * _follows_repacking(v),
        "gathered": gathered,
        "contested": contested,
        "dram": slowness * dram,
        "dram_results": slowness * view.d.bytes * (1 + bool(view.c)) / sms,
        "unpaired": slowness * unpaired,
        "read_twice": slowness * read_twice,
        "misaligned": slowness * misaligned,
        "dram_runs": slowness * dram_runs,
        "uneven": slowness * dram * (steps / v.even_steps - 1),
        "reread": slowness * _reread_bytes(v) / sms,
        "power_l2": l2,
    }


def _drift(v: Variant) -> float:
    """From 0 to 1. It has been measured only for one wave of plain tiles."""
    if v.waves > 1 or v.view.is_implicit:
        return 0
    return min(v.longest_steps * v.tile_k * v.view.input_bytes / _LONG_LOOP, 1)


def _follows_repacking(v: Variant) -> bool:
    """Beside a narrow operand, that has not measured any slower."""
    view = v.view
    is_wide = min(view.rows, view.columns) > BAND_ROWS
    return is_wide and (view.a.is_repacked or view.b.is_repacked) and not view.is_implicit


def _copies(v: Variant, operand: Operand, rows: int) -> int:
    return ceil_div((rows if operand.transposed else v.tile_k) * v.view.input_bytes, v.line_bytes(operand))


def _paired_blocks(v: Variant) -> tuple[int, int]:
    """How many blocks ask for each tile of A at the very same time, and for each of B: a cluster's, or a TPC's two."""
    if v.cluster_size > 1:
        return v.cluster_n, v.cluster_m
    if (height := min(v.group, v.patch_rows)) > 1:
        return 1, 2 - height % 2
    return 2 - v.patch_columns % 2, 1


def _alignment(lines: Matrix, pitch: int, tile_step: int) -> int:
    """The bytes, up to a line of L2, that every start is a multiple of. Both steps are in elements."""
    return math.gcd(LINE_BYTES, math.gcd(pitch, tile_step) * lines.element_bytes)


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
    straddles = 1 - _alignment(lines, lines.row_stride, v.d_columns if is_upright else v.tile_m) / LINE_BYTES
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
    exchanged = v.partial_bytes * (1 - owned + owned * (v.split_k - 1))
    return {
        "launch": 1,
        "copies": len(repacked) + v.orders_metadata,
        "waited_for": bool(repacked or v.orders_metadata) and v.schedule in ("stream_k", "split_workspace"),
        "repacked": sum(repacked) / v.facts.sm_count,
        "stages": v.stages,
        "first_stages": v.stage_bytes * v.blocks / v.facts.sm_count,
        "cluster": v.cluster_size > 1,
        "boxed": boxed_bytes,
        "boxes": v.boxes * owned * (1 + unheld_tiles),
        "box_lines": earlier_tiles and _box_lines(v) * earlier_tiles,
        "unheld": boxed_bytes * unheld_tiles,
        "parked": boxed_bytes * earlier_tiles * v.parks,
        "tile_changes": earlier_tiles,
        "plain_stores": boxed_bytes / (32 * v.run_bytes) * v.waves if v.run_bytes else 0,
        "direct_stores": elements / 8 * v.waves if v.epilogue == "direct" else 0,
        "late_addends": v.bands * v.tile_n / 4 * owned * v.waves if v.loads_c_late else 0,
        "split_addends": v.tile_m * v.tile_n / v.split_k if v.view.c and v.split_k > 1 else 0,
        "split_depth": math.log2(v.split_k),
        "cluster_sums": exchanged if v.schedule == "split_cluster" else 0,
        "meetings": v.schedule == "split_workspace" and v.view.k * v.view.input_bytes <= _SHORT_SLICE * v.split_k,
        "workspace_writes": v.partial_bytes * v.blocks / v.facts.sm_count * (v.schedule == "split_workspace"),
        "helped": v.tails.per_tile > 0,
        "collected": v.tails.per_tile * v.partial_bytes,
        "handed_over": v.tails.per_helper * v.partial_bytes,
    }
