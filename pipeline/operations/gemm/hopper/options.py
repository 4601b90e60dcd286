"""The values of the Hopper kernel's tunables that are worth weighing for a problem, by rule."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.hopper.variant import (
    BAND_ROWS,
    MAX_CLUSTER,
    MAX_TILE,
    SCHEDULES,
    Variant,
    ceil_div,
    round_up,
)
from pipeline.operations.gemm.hopper.view import LINE_BYTES, View

_MOST_SUMS = (256 * 208, 256 * 128)  # that fit in registers: alone, and with those of one step
_MANY_STUB_READERS = 2048  # rows of the other operand
_DEEP = 16  # times the longer side of D
_SIDE_OF_GPC = 4  # in tiles, if its SMs take a square of them
_WORTH_REGROUPING = 0.85  # of the bytes that L2 is asked for
_LARGEST_DEEP_STAGE = 40 << 10
_LARGEST_STREAMING_STAGE = 64 << 10
_LARGEST_SPARSE_STAGE = 68 << 10  # leaves room for three
_IN_FLIGHT_SECONDS = 3.4e-6  # of DRAM's bandwidth
_FEWEST_STREAMING_STAGES = 5

Given = dict[str, Any]
Outline = tuple[View, int, int, str, int]  # with the tile's m and n, a schedule and split_k


def with_realignments(view: View) -> list[View]:
    """A copy may pay for the smaller operand, if it is loaded many times in lines that TMA is slow on. It
    always does for stub lines that most of the SMs want."""
    name, small, large = ("A", view.a, view.b) if view.a.lines.bytes <= view.b.lines.bytes else ("B", view.b, view.a)
    if view.e or view.is_implicit:
        return [view]
    if small.has_stub_lines and max(view.rows, view.columns) >= _MANY_STUB_READERS:
        return [view.realigning(name)]
    may_pay = small.straddling and 3 * small.lines.bytes <= large.lines.bytes
    return [view, view.realigning(name)] if may_pay else [view]


def outlines_of(view: View, facts: DeviceFacts, given: Given) -> Iterator[Outline]:
    def options(name: str, worthwhile: Iterable[Any]) -> Iterable[Any]:
        return (given[name],) if name in given else worthwhile

    is_free = view.accumulator.bits == 32 and not given.keys() & {"tile_m", "tile_n"}
    most_sums = _MOST_SUMS[view.promotes] if is_free else math.inf
    for tile_m, tile_n in product(options("tile_m", _tile_heights(view)), options("tile_n", _tile_widths(view))):
        if tile_m * tile_n > most_sums:
            continue
        tiles = ceil_div(view.rows, tile_m) * ceil_div(view.columns, tile_n) * view.d.batch
        for schedule, split_k in _schedules(tiles, facts, given):
            yield view, tile_m, tile_n, schedule, split_k


def _even_tiles(extent: int, largest: Iterable[int], multiple: int) -> list[int]:
    """For each size, the smallest that covers the extent in as many tiles."""
    return [round_up(ceil_div(extent, ceil_div(extent, size)), multiple) for size in largest]


def _tile_heights(view: View) -> Iterable[int]:
    heights = _even_tiles(view.rows, range(BAND_ROWS, MAX_TILE + 1, BAND_ROWS), BAND_ROWS)
    if view.columns <= BAND_ROWS and not view.a.transposed and not view.e:  # streaming A is all that counts
        heights += _even_tiles(view.rows, range(16, 2 * BAND_ROWS, 8), 8)
    return dict.fromkeys(heights)


def _tile_widths(view: View) -> Iterable[int]:
    """A transposed B is loaded 64 columns at a time. With a deep K, a much narrower tile would only load it again."""
    is_deep = view.b.transposed and view.k >= _DEEP * max(view.rows, view.columns)
    sizes = range(BAND_ROWS if is_deep else 16, MAX_TILE + 1, 8)
    return dict.fromkeys(_even_tiles(view.columns, sizes, 8) + _even_tiles(view.columns, sizes, 16))


def tile_depth(view: View, tile_m: int, tile_n: int, split_k: int, streams: bool = False) -> int:
    """Small tiles take deep steps, which read DRAM in longer runs, as long as K has several of them. For a tile that
    only `streams`, runs of two lines are worth a ring of three stages."""
    line = LINE_BYTES // view.input_bytes
    rows = tile_m + (round_up(tile_n, view.b.line_across // view.input_bytes) if view.b.transposed else tile_n)
    if view.e:  # two lines of B make one of A, and TMA is slow on half lines
        return 2 * line if 2 * (rows - tile_m // 2) * LINE_BYTES <= _LARGEST_SPARSE_STAGE else line
    largest_stages = {4: _LARGEST_DEEP_STAGE, 2: _LARGEST_STREAMING_STAGE if streams else _LARGEST_DEEP_STAGE}
    for lines, largest in () if view.promotes else largest_stages.items():
        if lines * rows * LINE_BYTES <= largest and view.k >= 4 * lines * line * split_k:
            return lines * line
    return line


def enough_stages(variant: Variant) -> int:
    """For an operand that streams past a narrow one. More than DRAM needs in flight only land together at the end,
    and then wait for each other."""
    view, is_tall = variant.view, variant.view.rows > variant.view.columns
    narrow, patches = (view.columns, variant.patch_columns) if is_tall else (view.rows, variant.patch_rows)
    if narrow > BAND_ROWS or patches > 1 or variant.waves > 1 or view.is_implicit:
        return variant.stages
    in_flight = _IN_FLIGHT_SECONDS * variant.facts.bandwidth / variant.facts.sm_count
    enough = math.ceil(in_flight / (variant.a_bytes if is_tall else variant.b_bytes))
    return min(max(enough, _FEWEST_STREAMING_STAGES), variant.stages) if in_flight else variant.stages


def _schedules(tiles: int, facts: DeviceFacts, given: Given) -> list[tuple[str, int]]:
    most = facts.sm_count // tiles
    if "split_k" in given:
        count = given["split_k"]
        schedules = [(name, count) for name in SCHEDULES if name.startswith("split") == (count > 1)]
    else:
        schedules = [("persistent", 1), ("stream_k", 1)]
        schedules += [("split_cluster", count) for count in (2, 3, 4, 6, MAX_CLUSTER) if most // 3 < count <= most]
        schedules += [("split_workspace", count) for count in dict.fromkeys((most // 2, most)) if count > 1]
    if "schedule" not in given:
        return schedules
    name = given["schedule"]
    fewest = given.get("split_k", 2 if name.startswith("split") else 1)
    return [schedule for schedule in schedules if schedule[0] == name] or [(name, fewest)]


def group_height(variant: Variant) -> int:
    """Neighbouring blocks share the larger operand if a wave can span the smaller. Otherwise a wave is about square,
    which reads the least. The height is even, so that pairs of blocks are not parted."""
    view, side = variant.view, math.sqrt(variant.slots * variant.tile_m * variant.tile_n)
    if view.groups:
        return max(round(side / (variant.tile_n if view.swapped else variant.tile_m)), 1)
    if min(view.rows, view.columns) > 1.5 * side:
        return round_up(ceil_div(variant.patch_rows, round(view.rows / side)), 1 if variant.sharers > 1 else 2)
    spanning = variant.patch_rows if view.rows <= view.columns else 1
    if variant.waves > 1 or min(variant.patch_rows, variant.patch_columns) <= _SIDE_OF_GPC:
        return spanning

    def fetched(height: int) -> float:
        a_merged, b_merged = variant.merged_blocks(height)
        return variant.a_bytes / a_merged + variant.b_bytes / b_merged

    return _SIDE_OF_GPC if fetched(_SIDE_OF_GPC) < _WORTH_REGROUPING * fetched(spanning) else spanning
