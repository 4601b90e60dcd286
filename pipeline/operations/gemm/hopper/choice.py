"""Fills in the tunables that the user left out, with the variant that the cost model expects to be fastest."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice, product
from operator import itemgetter
from typing import Any

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.operations.gemm.hopper import rules
from pipeline.operations.gemm.hopper.cost import estimate_us, rough_cycles
from pipeline.operations.gemm.hopper.grouped import grouped_variants
from pipeline.operations.gemm.hopper.options import (
    Given,
    Outline,
    enough_stages,
    group_height,
    outlines_of,
    tile_depth,
    with_realignments,
)
from pipeline.operations.gemm.hopper.tunables import check_tunables
from pipeline.operations.gemm.hopper.variant import (
    BAND_ROWS,
    MAX_CLUSTER,
    USABLE_SMS,
    Variant,
)
from pipeline.operations.gemm.hopper.view import View
from pipeline.subjects.protocol import Params

Sides = list[tuple[View, list[Outline]]]

_SHORTLIST = 8  # variants that get a full estimate, besides half as many of each kind
_FINALISTS = 4  # that are also tried with multicast
_WIDE_FINALISTS = 6
_WIDE_CLUSTERS = np.array([(2, 2), (4, 1), (1, 4), (2, 4), (4, 2)])
_SPARSE_EFFORT = 8  # the rough estimate knows nothing of sparsity


def choose_variant(view: View, facts: DeviceFacts, params: Params) -> Variant:
    check_tunables(params)
    return _cheapest(view, facts, tuple(params.items()))


@lru_cache(maxsize=256)
def _cheapest(view: View, facts: DeviceFacts, params: tuple[tuple[str, Any], ...]) -> Variant:
    given = dict(params)
    best = ranked_variants(view, facts, given)[0]
    return best if "stages" in given else replace(best, stages=enough_stages(best))


def ranked_variants(view: View, facts: DeviceFacts, given: Given, effort: int = 1) -> list[Variant]:
    """The worthwhile variants that have the given tunables, the fastest by estimate first."""
    if view.e and given.get("swap"):
        raise NotSupported("gemm_hopper: swap must be false, since only wgmma's first operand can be sparse.")
    if (realign := given.get("realign", "none")) != "none":
        if view.is_implicit:
            raise NotSupported("gemm_hopper: realign must be none, since TMA gathers these operands where they lie.")
        view = view.realigning(realign)
    if view.groups:
        return _working(list(grouped_variants(view, facts, given)), given)
    effort *= _SPARSE_EFFORT if view.e else 1
    sides = [(side, list(outlines_of(side, facts, given))) for side in _sides(view, given)]
    shortlist = _shortlist(sides, facts, given, effort * _SHORTLIST)
    timed = sorted(((estimate_us(each), each) for each in shortlist), key=itemgetter(0))
    others = [each for _, finalist in timed[: effort * _FINALISTS] for each in _paired(finalist, given)]
    others += islice(_widely_clustered(sides, facts, given), effort * _WIDE_FINALISTS)
    timed += [(estimate_us(each), each) for each in others]
    return [variant for _, variant in sorted(timed, key=itemgetter(0))]


def _sides(view: View, given: Given) -> Iterator[View]:
    # Swapped, block scales differ from column to column, which fills the registers of all but narrow tiles.
    may_swap = not view.e and not (view.is_block_scaled and view.rows > BAND_ROWS)
    swaps = (given["swap"],) if "swap" in given else (False, True) if may_swap else (False,)
    for each, swap in product([view] if "realign" in given else with_realignments(view), swaps):
        yield each.swap() if swap else each


def _variant_of(outline: Outline, facts: DeviceFacts, given: Given, cluster_m: int = 1, cluster_n: int = 1) -> Variant:
    side, tile_m, tile_n, schedule, split_k = outline
    tile_k = given.get("tile_k") or tile_depth(side, tile_m, tile_n, split_k)
    cluster = given.get("cluster_m", cluster_m), given.get("cluster_n", cluster_n)
    return Variant(side, facts, tile_m, tile_n, tile_k, *cluster, schedule, split_k)


def _paired(variant: Variant, given: Given) -> Iterator[Variant]:
    for name, patches in (("cluster_m", variant.patch_rows), ("cluster_n", variant.patch_columns)):
        if patches > 1 and name not in given:
            paired = replace(variant, **{name: 2})  # type: ignore[arg-type]
            if not _complete(paired, given):
                yield paired


def _widely_clustered(sides: Sides, facts: DeviceFacts, given: Given) -> Iterator[Variant]:
    """The best first, by a rough estimate. They are worth their idle SMs only for one wave of slow loads."""
    if given.keys() & {"cluster_m", "cluster_n"}:
        return
    found: list[tuple[float, Outline, list[int]]] = []
    for side, outlines in sides:
        if not (side.a.straddling or side.b.straddling):
            continue
        outlines = [each for each in outlines if each[3] == "persistent"]
        tiles = np.array([each[1:3] for each in outlines]).reshape(-1, 1, 2)
        counts = -(-np.array([side.rows, side.columns]) // tiles)
        blocks = (-(-counts // _WIDE_CLUSTERS) * _WIDE_CLUSTERS).prod(axis=2) * side.d.batch
        fits = (counts >= _WIDE_CLUSTERS).all(axis=2) & (blocks <= USABLE_SMS[MAX_CLUSTER] * facts.sm_count)
        which, shape = np.nonzero(fits)
        if which.size:
            tile_m, tile_n = tiles[which, 0].T.astype(float)
            costs = rough_cycles(side, facts, tile_m, tile_n, 1, False, _WIDE_CLUSTERS[shape].T)
            found += zip(costs.tolist(), (outlines[at] for at in which), _WIDE_CLUSTERS[shape].tolist(), strict=True)
    for _, outline, cluster in sorted(found, key=itemgetter(0)):
        if not _complete(variant := _variant_of(outline, facts, given, *cluster), given):
            yield variant


def _shortlist(sides: Sides, facts: DeviceFacts, given: Given, count: int) -> list[Variant]:
    """The best by a rough estimate, and a few of each other kind that come near it."""
    outlines: list[Outline] = []
    costs = []
    for side, its in sides:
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
        if not _complete(variant := _variant_of(outlines[index], facts, given), given):
            bar = min(bar, cost[index] * (1 + count / 30))
            chosen.append(variant)
    return chosen or _working([_variant_of(each, facts, given) for each in outlines], given)


def _working(variants: list[Variant], given: Given) -> list[Variant]:
    """Completed. If none works, the rule that most of them break is the reason."""
    broken = [_complete(variant, given) for variant in variants]
    if all(broken):
        raise NotSupported(f"gemm_hopper: {Counter(broken).most_common(1)[0][0]}.")
    return [variant for variant, rule in zip(variants, broken, strict=True) if not rule]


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
