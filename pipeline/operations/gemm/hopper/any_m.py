"""A few builds that serve every m. Each is the best variant for one m, its anchor, and takes any other at run time."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.operations.gemm.hopper import rules
from pipeline.operations.gemm.hopper.choice import choose_variant
from pipeline.operations.gemm.hopper.cost import estimate_us
from pipeline.operations.gemm.hopper.options import group_height
from pipeline.operations.gemm.hopper.tunables import tunables_of
from pipeline.operations.gemm.hopper.variant import Variant
from pipeline.operations.gemm.hopper.view import View
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.subjects.protocol import Params

MOST_BUILDS = 21  # with those of repacking, 24
_SMALL = (8, 16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 448, 512)
_ANCHORS = (*_SMALL, *range(640, 8192, 256), 8192)
_SAMPLES = (*_SMALL, *range(600, 8192, 97))  # the odd step meets every tile height at every phase
_GROUPED_ANCHORS = tuple(2**power for power in range(3, 21))
_MANY_WAVES = 1 << 20  # a persistent build for this m takes any

Given = tuple[tuple[str, Any], ...]


def variant_for_any_m(problem: GemmProblem, facts: DeviceFacts, params: Params) -> Variant:
    """Of the builds for this n and k, the one that is expected to be fastest for this m."""
    view = _with_m(_view(problem), 2).realigning(str(params.get("realign", "none")))
    given = tuple({**params, "realign": view.realign}.items())
    if view.groups:  # they are planned by rule, from the mean group
        anchor_m = min(_GROUPED_ANCHORS, key=lambda each: (each < problem.m, abs(each - problem.m)))
        anchors: Sequence[Variant] = [choose_variant(_with_m(view, anchor_m), facts, params)]
    else:
        anchors = _palette(view, facts, given)
    if not (variants := list(filter(None, _fitted(anchors, view, problem.m, given)))):
        raise NotSupported("gemm_hopper: no build for any_m with these tunables takes this m. Leave the schedule out.")
    return min(variants, key=estimate_us) if len(variants) > 1 else variants[0]


@lru_cache(maxsize=256)
def _palette(view: View, facts: DeviceFacts, given: Given) -> list[Variant]:
    """Greedily, the anchors that bring the samples nearest to their own best variants."""
    distinct: dict[Hashable, Variant] = {}
    refusal = None
    for m, schedule in ((_MANY_WAVES, {"schedule": "persistent"}), *((m, {}) for m in _ANCHORS)):
        try:
            variant = choose_variant(_with_m(view, m), facts, schedule | dict(given))
        except NotSupported as error:
            refusal = error
        else:
            compiled = (value for name, value in tunables_of(variant).items() if name != "group")
            distinct.setdefault((*compiled, variant.has_one_tile_each), variant)
    if refusal and not distinct:
        raise refusal
    anchors = list(distinct.values())
    if len(anchors) <= MOST_BUILDS:
        return anchors
    times = np.array(
        [[estimate_us(each) if each else np.inf for each in _fitted(anchors, view, m, given)] for m in _SAMPLES]
    )
    times = times[np.isfinite(times).any(axis=1)]
    losses = np.minimum(times / times.min(axis=1, keepdims=True), 100)
    chosen = [0]
    while len(chosen) < MOST_BUILDS:
        chosen.append(int(np.minimum(losses, losses[:, chosen].min(axis=1, keepdims=True)).sum(axis=0).argmin()))
    return [anchors[index] for index in dict.fromkeys(chosen)]


def _fitted(anchors: Sequence[Variant], view: View, m: int, given: Given) -> Iterator[Variant | None]:
    """Each anchor's build at this m, if it can take it."""
    view = _with_m(view, m)
    sides = view, view.swap()
    for anchor in anchors:
        variant = replace(anchor, view=sides[anchor.view.swapped], anchor=anchor)
        if rules.schedule_rule(variant) or variant.has_one_tile_each != anchor.has_one_tile_each:
            yield None
            continue
        if not view.groups and "group" not in dict(given):
            variant.group = group_height(variant)
        yield variant


def _view(problem: GemmProblem) -> View:
    """Of two rows, since one row alone has no stride."""
    View.of(problem)  # for its refusals
    view = View.of(problem.with_rows(2))
    by_row = all(each.column_stride == 1 for each in (view.a.lines, view.c or view.d, view.d)) and not view.a.transposed
    if problem.batch > 1 or problem.e or not by_row:
        raise NotSupported("gemm_hopper: any_m takes a dense A, C and D with contiguous rows, and no batch.")
    return view


def _with_m(view: View, m: int) -> View:
    scale = view.a.scale and replace(view.a.scale, step_stride=0)  # the launch gives it
    a = replace(view.a, lines=replace(view.a.lines, rows=m), scale=scale)
    return replace(view, a=a, c=view.c and replace(view.c, rows=m), d=replace(view.d, rows=m))
