"""The rules that a variant of the Hopper kernel must keep. Each function returns the first one broken, or None."""

from pipeline.operations.gemm.hopper.variant import (
    BAND_ROWS,
    MAX_CLUSTER,
    MAX_STAGES,
    MAX_TILE,
    REGISTERS,
    SPARE_REGISTERS,
    Variant,
    ceil_div,
)
from pipeline.operations.gemm.hopper.view import LINE_BYTES, TMA_ALIGNMENT, WEAVE


def tile_rule(variant: Variant) -> str | None:
    view, tile_m, tile_n = variant.view, variant.tile_m, variant.tile_n
    if tile_m % 8 or tile_n % 8 or max(tile_m, tile_n) > MAX_TILE:
        return f"tile_m and tile_n must be multiples of 8, up to {MAX_TILE}"
    if tile_m % BAND_ROWS and (view.a.transposed or view.e):
        return f"tile_m must be a multiple of {BAND_ROWS} when its operand is sparse or not contiguous in K"
    if tile_n % 16 and (view.accumulator.bits == 16 or (view.accumulator.is_integer and tile_n > 24)):
        return f"tile_n must be a multiple of 16 for sums in {view.accumulator.name}"
    if (view.a.is_gated and tile_m % (2 * WEAVE)) or (view.b.is_gated and tile_n % (2 * WEAVE)):
        return f"with gating, the tile's side along the problem's n must be a multiple of {2 * WEAVE}"
    halves = (2,) if view.promotes else (2, 4) if view.e else (1, 2, 3, 4, 8)
    if variant.tile_k not in (depths := [count * LINE_BYTES // 2 // view.input_bytes for count in halves]):
        return f"tile_k must be {' or '.join(map(str, depths))} for these types"
    if variant.tile_k * view.input_bytes % LINE_BYTES and (tile_m % 16 or tile_n % 16):
        return f"tile_m and tile_n must be multiples of 16 when tile_k is {variant.tile_k}"
    launched = REGISTERS[variant.consumers][0]  # ptxas wants one wgmma to fit in these
    needed = variant.busy_registers + SPARE_REGISTERS
    one_wgmma = variant.band_registers + 4 * view.a.goes_by_registers
    if one_wgmma + SPARE_REGISTERS > launched or needed > variant.consumer_registers:
        return f"the sums of a {tile_m} x {tile_n} tile, {variant.sum_registers} a thread, do not fit in registers"
    return None


def cluster_rule(variant: Variant) -> str | None:
    if variant.cluster_size > MAX_CLUSTER:
        return f"a cluster holds at most {MAX_CLUSTER} blocks, and this one needs {variant.cluster_size}"
    for name, operand, rows, sharers in (
        ("cluster_n", variant.view.a, variant.tile_m, variant.cluster_n),
        ("cluster_m", variant.view.b, variant.load_step, variant.cluster_m),
    ):
        lines, multiple = variant.tile_k if operand.transposed else rows, 8 << operand.is_gated
        if lines % (multiple * sharers):
            return f"{name} must divide the {lines} lines of the shared tile into multiples of {multiple}"
        if variant.view.groups and not operand.is_ragged and sharers > 1:
            return f"{name} must be 1, since neighbouring tiles of rows may be in different groups"
    return None


def schedule_rule(variant: Variant) -> str | None:
    schedule, steps = variant.schedule, ceil_div(variant.view.k, variant.tile_k)
    if (variant.split_k == 1) != (schedule in ("persistent", "stream_k")):
        return "split_k must be 1 with the schedules persistent and stream_k, and 2 or more with the others"
    if variant.view.groups and variant.split_k > 1:
        return "a grouped GEMM takes only the schedules persistent and stream_k"
    if variant.split_k > steps:
        return f"split_k must not exceed the {steps} steps of K"
    if schedule == "stream_k" and (variant.sharers > 2 or variant.tails.steps < 1):
        return "stream_k needs a cluster of 1 or 2, a last wave that is not full, and enough of K to share out"
    if schedule == "split_workspace" and (variant.sharers > 2 or variant.waves > 1):
        return f"split_workspace needs a cluster of 1 or 2, and at most {variant.slots} blocks, not {variant.blocks}"
    return None


def boxed_epilogue_rule(variant: Variant) -> str | None:
    if variant.tile_m % BAND_ROWS:
        return f"epilogue=boxed needs a tile_m that is a multiple of {BAND_ROWS}"
    if variant.view.d_lines is None:
        return "epilogue=boxed needs a D of up to 32 bits contiguous along tile_n, or of 16 contiguous along tile_m"
    if variant.view.a.is_gated and variant.tile_n % 16:
        return "epilogue=boxed needs a tile_n that is a multiple of 16, when gated operands are swapped"
    if variant.d_columns * variant.view.d.element_bytes % TMA_ALIGNMENT:
        return f"epilogue=boxed needs tile_n elements of D to be a multiple of {TMA_ALIGNMENT} bytes"
    return None


def memory_rule(variant: Variant) -> str | None:
    if not 2 <= variant.stages <= MAX_STAGES:
        return f"stages must be from 2 to {MAX_STAGES}"
    if (needed := variant.shared_bytes) > (limit := variant.facts.shared_bytes_per_block):
        return f"this tile with {variant.stages} stages needs {needed} bytes of shared memory, and a block has {limit}"
    return None
