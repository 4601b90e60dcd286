"""The variants for a grouped problem. Its groups' sizes are unknown, so they follow by rule from the mean one."""

from collections.abc import Iterator
from itertools import product

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.hopper.options import Given, tile_depth
from pipeline.operations.gemm.hopper.variant import BAND_ROWS, MAX_TILE, Variant
from pipeline.operations.gemm.hopper.view import LINE_BYTES, View
from pipeline.operations.gemm.hopper.work import dram_slowness

_WIDTHS = (16, 32, 64, 128, 192, 256)
_MOST_ROWS = {16: 4, 32: 12, 64: 28, 128: 64}  # of the mean group, for a width to hold nearly every group whole
_LARGE_GROUP = (384, 64)  # rows: without block scales, and with them
_BUSY_GROUP = 128  # rows, from which the tensor cores set the pace, and DRAM no longer does
_WORTH_TAILS = 40 * LINE_BYTES  # of K


def grouped_variants(view: View, facts: DeviceFacts, given: Given) -> Iterator[Variant]:
    """Best first. Swapped, a tile is only as wide as its group needs. Its greatest width holds most groups whole, so
    that each matrix of B is read once. Large groups waste little in whole tiles, and those keep the blocks in step,
    so that they find each other's operands in L2. Block scales are slow when swapped, so less is large for them."""
    rows = view.rows / view.groups
    is_large = rows >= _LARGE_GROUP[view.is_block_scaled]
    enough = next((width for width, most in _MOST_ROWS.items() if rows <= most or view.rows <= width), MAX_TILE)
    if is_large:
        enough = MAX_TILE if rows >= MAX_TILE else MAX_TILE // 2
    widths = [each for each in reversed(_WIDTHS) if each <= enough]
    streams = not is_large and enough < MAX_TILE and not view.promotes
    heights = (64, 128) if streams and enough <= _widest_for_one_band(facts) else (128, 64)
    has_tails = rows >= _BUSY_GROUP and not view.promotes and view.k * view.input_bytes >= _WORTH_TAILS
    schedules = ("stream_k", "persistent") if has_tails else ("persistent",)
    split_k, cluster = given.get("split_k", 1), (given.get("cluster_m", 1), given.get("cluster_n", 1))
    for swap, tile_n, tile_m, schedule in product((not is_large, is_large), widths, heights, schedules):
        side = view.swap() if given.get("swap", swap) else view
        tile = given.get("tile_m", tile_m), given.get("tile_n", tile_n)
        tile_k = given.get("tile_k") or tile_depth(side, *tile, split_k, streams)
        yield Variant(side, facts, *tile, tile_k, *cluster, given.get("schedule", schedule), split_k)


def _widest_for_one_band(facts: DeviceFacts) -> int:
    """Short tiles end more evenly, but load a group's rows twice as often. Slower DRAM leaves more time for that."""
    return 2 * BAND_ROWS if dram_slowness(facts) > 0.9 else BAND_ROWS
