"""Fills in the tunables that the user left out, with the variant that the cost model expects to be fastest."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, NotSupported, suggestion
from pipeline.operations.gemm.hopper import rules
from pipeline.operations.gemm.hopper.cost import estimate_us, rough_cycles
from pipeline.operations.gemm.hopper.variant import (
    BAND_ROWS,
    EPILOGUES,
    MAX_CLUSTER,
    MAX_TILE,
    SCHEDULES,
    USABLE_SMS,
    Variant,
    ceil_div,
    round_up,
)
from pipeline.operations.gemm.hopper.view import LARGEST_EXTENT, LINE_BYTES, View
from pipeline.subjects.protocol import Params

Clusters = tuple[tuple[int, int], ...]

TUNABLES = (
    *("tile_m", "tile_n", "tile_k", "stages", "cluster_m", "cluster_n"),
    *("schedule", "split_k", "epilogue", "swap", "group", "realign"),
)
_WORDS = {"schedule": SCHEDULES, "epilogue": EPILOGUES, "realign": ("none", "A", "B")}
_SHORTLIST = 8  # variants that get a full estimate, besides half as many of each kind
_FINALISTS = 4  # that are also tried with multicast
_PAIRS: Clusters = ((2, 1), (1, 2))
_WIDE_CLUSTERS = ((2, 2), (4, 1), (1, 4), (2, 4), (4, 2))  # worth their idle SMs only for one wave of slow loads
_MOST_SUMS = (256 * 208, 256 * 128)  # that fit in registers: alone, and with those of one step
_SPARSE_EFFORT = 8  # the rough estimate knows nothing of sparsity
_DEEP = 16  # times the longer side of D
_SIDE_OF_GPC = 4  # in tiles, if its SMs take a square of them
_WORTH_REGROUPING = 0.85  # of the bytes that L2 is asked for
_GROUPED_WIDTHS = (16, 32, 64, 128, 192, 256)
_LARGEST_DEEP_STAGE = 40 << 10
_LARGEST_SPARSE_STAGE = 68 << 10  # leaves room for three

Given = dict[str, Any]
Outline = tuple[View, int, int, str, int]  # with the tile's m and n, a schedule and split_k


def choose_variant(view: View, facts: DeviceFacts, params: Params) -> Variant:
    check_tunables(params)
    return _cheapest(view, facts, tuple(params.items()))


def check_tunables(params: Params) -> None:
    for name, value in params.items():
        _check_value(name, value)


def tunables_of(variant: Variant) -> Params:
    of_view: Params = {"swap": variant.view.swapped, "realign": variant.view.realign}
    values = {name: of_view[name] if name in of_view else getattr(variant, name) for name in TUNABLES}
    return values | {"any_m": True} if variant.anchor else values


def _check_value(name: str, value: object) -> None:
    key = f"kernel.params.{name}"
    if name in _WORDS:
        if value not in _WORDS[name]:
            raise ConfigError(f"{key}: there is no {name} {value}. {suggestion(str(value), _WORDS[name])}")
    elif name in ("swap", "any_m"):
        if value not in (False, True):
            raise ConfigError(f"{key}: {value!r} is neither true nor false.")
    elif not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise ConfigError(f"{key}: {value!r} is not a count. Use a whole number from 1, or leave it out.")
    elif value > LARGEST_EXTENT:
        raise NotSupported(f"{key}: {value} is more than any device takes. Use a smaller value.")


@lru_cache(maxsize=256)
def _cheapest(view: View, facts: DeviceFacts, params: tuple[tuple[str, Any], ...]) -> Variant:
    return ranked_variants(view, facts, dict(params))[0]


def ranked_variants(view: View, facts: DeviceFacts, given: Given, effort: int = 1) -> list[Variant]:
    """The worthwhile variants that have the given tunables, the fastest by estimate first."""
    if view.e and given.get("swap"):
        raise NotSupported("gemm_hopper: swap must be false, since only wgmma's first operand can be sparse.")
    if (realign := given.get("realign", "none")) != "none":
        if view.a.is_implicit or view.b.is_implicit:
            raise NotSupported("gemm_hopper: realign must be none, since TMA gathers these operands where they lie.")
        view = view.realigning(realign)
    if view.groups:
        return _working(list(_grouped_variants(view, facts, given)), given)
    effort *= _SPARSE_EFFORT if view.e else 1
    shortlist = _shortlist(view, facts, given, effort * _SHORTLIST)
    timed = sorted(((estimate_us(each), each) for each in shortlist), key=itemgetter(0))
    finalists = [(variant, _PAIRS) for _, variant in timed[: effort * _FINALISTS]]
    if view.a.is_misaligned or view.b.is_misaligned:
        finalists += [(each, _WIDE_CLUSTERS) for _, each in timed if _leaves_sms_idle(each)][: effort * _FINALISTS // 2]
    timed += [(estimate_us(each), each) for finalist in finalists for each in _clustered(*finalist, given)]
    return [variant for _, variant in sorted(timed, key=itemgetter(0))]


def _leaves_sms_idle(variant: Variant) -> bool:
    """As many as wide clusters do."""
    return variant.schedule == "persistent" and variant.tiles <= USABLE_SMS[MAX_CLUSTER] * variant.facts.sm_count


def _clustered(variant: Variant, shapes: Clusters, given: Given) -> Iterator[Variant]:
    for shape in shapes:
        sizes = {name: size for name, size in zip(("cluster_m", "cluster_n"), shape, strict=True) if size > 1}
        if shape[0] <= variant.patch_rows and shape[1] <= variant.patch_columns and not given.keys() & sizes:
            clustered = replace(variant, **sizes)  # type: ignore[arg-type]
            if not _complete(clustered, given):
                yield clustered


def _shortlist(view: View, facts: DeviceFacts, given: Given, count: int) -> list[Variant]:
    """The best by a rough estimate, and a few of each other kind that come near it."""

    def variant_of(outline: Outline) -> Variant:
        side, tile_m, tile_n, schedule, split_k = outline
        tile_k = given.get("tile_k") or _tile_depth(side, tile_m, tile_n, split_k)
        return Variant(side, facts, tile_m, tile_n, tile_k, *cluster, schedule, split_k)

    cluster = given.get("cluster_m", 1), given.get("cluster_n", 1)
    outlines: list[Outline] = []
    costs = []
    # Swapped, block scales differ from column to column, which fills the registers of all but narrow tiles.
    may_swap = not view.e and not (view.is_block_scaled and view.rows > BAND_ROWS)
    swaps = (given["swap"],) if "swap" in given else (False, True) if may_swap else (False,)
    for each, swap in product([view] if "realign" in given else _with_realignments(view), swaps):
        side = each.swap() if swap else each
        its = list(_outlines(side, facts, given))
        _, tile_m, tile_n, schedules, split_k = zip(*its, strict=True)
        sizes = np.array([tile_m, tile_n, split_k, [each == "stream_k" for each in schedules]], float)
        costs.append(rough_cycles(side, facts, *sizes))
        outlines += its
    cost, bar = np.concatenate(costs), math.inf
    chosen: list[Variant] = []
    seen: Counter[object] = Counter()
    for index in cost.argsort(kind="stable").tolist():
        if cost[index] > bar:
            break
        side, _, _, schedule, _ = outlines[index]
        kind = id(side), schedule
        if len(chosen) >= count and 2 * seen[kind] >= count:
            continue
        seen[kind] += 1
        if not _complete(variant := variant_of(outlines[index]), given):
            bar = min(bar, cost[index] * (1 + count / 30))
            chosen.append(variant)
    return chosen or _working(list(map(variant_of, outlines)), given)


def _with_realignments(view: View) -> list[View]:
    """A copy may pay for the smaller operand, if it is loaded many times in lines that TMA is slow on."""
    name, small, large = ("A", view.a, view.b) if view.a.lines.bytes <= view.b.lines.bytes else ("B", view.b, view.a)
    stays = view.e or small.is_implicit or large.is_implicit
    may_pay = small.is_misaligned and not stays and 3 * small.lines.bytes <= large.lines.bytes
    return [view, view.realigning(name)] if may_pay else [view]


def _working(variants: list[Variant], given: Given) -> list[Variant]:
    """Completed. If none works, the rule that most of them break is the reason."""
    broken = [_complete(variant, given) for variant in variants]
    if all(broken):
        raise NotSupported(f"gemm_hopper: {Counter(broken).most_common(1)[0][0]}.")
    return [variant for variant, rule in zip(variants, broken, strict=True) if not rule]


def _grouped_variants(view: View, facts: DeviceFacts, given: Given) -> Iterator[Variant]:
    """Best first. Swapped, a tile is only as wide as its group needs. Its greatest width holds most groups whole, so
    that each matrix of B is read once."""
    rows = view.rows / view.groups
    enough = next((each for each in _GROUPED_WIDTHS if each >= min(2 * rows + 8, view.rows)), MAX_TILE)
    widths = [each for each in reversed(_GROUPED_WIDTHS) if each <= enough]
    split_k = given.get("split_k", 1)
    for swap, tile_n, tile_m, shares in product((True, False), widths, (128, 64), (rows >= BAND_ROWS, False)):
        side = view.swap() if given.get("swap", swap) else view
        cluster = (1 + shares, 1) if side.swapped else (1, 1 + shares)
        cluster = given.get("cluster_m", cluster[0]), given.get("cluster_n", cluster[1])
        tile = given.get("tile_m", tile_m), given.get("tile_n", tile_n)
        tile_k = given.get("tile_k") or _tile_depth(side, *tile, split_k)
        yield Variant(side, facts, *tile, tile_k, *cluster, given.get("schedule", "persistent"), split_k)


def _outlines(view: View, facts: DeviceFacts, given: Given) -> Iterator[Outline]:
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


def _complete(variant: Variant, given: Given) -> str | None:
    """Sets the epilogue, stages and group, or returns the rule that the variant breaks."""
    if rule := rules.tile_rule(variant) or rules.schedule_rule(variant) or rules.cluster_rule(variant):
        return rule
    not_boxed = rules.boxed_epilogue_rule(variant)
    variant.epilogue = given.get("epilogue") or ("direct" if not_boxed or variant.tile_n <= 16 else "boxed")
    if variant.epilogue == "boxed" and not_boxed:
        return not_boxed
    variant.stages = given.get("stages") or max(variant.most_stages, 2)
    variant.group = given.get("group") or group_height(variant)
    return rules.memory_rule(variant)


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


def _tile_depth(view: View, tile_m: int, tile_n: int, split_k: int) -> int:
    """Small tiles take deep steps, which read DRAM in longer runs, as long as K has several of them."""
    line = LINE_BYTES // view.input_bytes
    rows = tile_m + (round_up(tile_n, view.b.line_across // view.input_bytes) if view.b.transposed else tile_n)
    if view.e:  # two lines of B make one of A, and TMA is slow on half lines
        return 2 * line if 2 * (rows - tile_m // 2) * LINE_BYTES <= _LARGEST_SPARSE_STAGE else line
    for lines in () if view.promotes else (4, 2):
        if lines * rows * LINE_BYTES <= _LARGEST_DEEP_STAGE and view.k >= 4 * lines * line * split_k:
            return lines * line
    return line


def _schedules(tiles: int, facts: DeviceFacts, given: Given) -> list[tuple[str, int]]:
    most = facts.sm_count // tiles
    if "split_k" in given:
        count = given["split_k"]
        schedules = [(name, count) for name in SCHEDULES if name.startswith("split") == (count > 1)]
    else:
        schedules = [("persistent", 1)] + [("stream_k", 1)] * (tiles < 24 * facts.sm_count)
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
