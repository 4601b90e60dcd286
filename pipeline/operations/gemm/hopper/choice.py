"""Fills in the tunables that the user left out, with the variant that the cost model expects to be fastest."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.operations.gemm.hopper import rules
from pipeline.operations.gemm.hopper.cost import estimate_us, rough_cycles
from pipeline.operations.gemm.hopper.options import (
    Given,
    Outline,
    enough_stages,
    group_height,
    grouped_variants,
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

Clusters = tuple[tuple[int, int], ...]

_SHORTLIST = 8  # variants that get a full estimate, besides half as many of each kind
_FINALISTS = 4  # that are also tried with multicast
_PAIRS: Clusters = ((2, 1), (1, 2))
_WIDE_CLUSTERS = ((2, 2), (4, 1), (1, 4), (2, 4), (4, 2))  # worth their idle SMs only for one wave of slow loads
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
        if view.a.is_implicit or view.b.is_implicit:
            raise NotSupported("gemm_hopper: realign must be none, since TMA gathers these operands where they lie.")
        view = view.realigning(realign)
    if view.groups:
        return _working(list(grouped_variants(view, facts, given)), given)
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
        tile_k = given.get("tile_k") or tile_depth(side, tile_m, tile_n, split_k)
        return Variant(side, facts, tile_m, tile_n, tile_k, *cluster, schedule, split_k)

    cluster = given.get("cluster_m", 1), given.get("cluster_n", 1)
    outlines: list[Outline] = []
    costs = []
    # Swapped, block scales differ from column to column, which fills the registers of all but narrow tiles.
    may_swap = not view.e and not (view.is_block_scaled and view.rows > BAND_ROWS)
    swaps = (given["swap"],) if "swap" in given else (False, True) if may_swap else (False,)
    for each, swap in product([view] if "realign" in given else with_realignments(view), swaps):
        side = each.swap() if swap else each
        its = list(outlines_of(side, facts, given))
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
