"""Fills in the tunables that the user left out, with the variant that the cost model expects to be fastest."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, NotSupported, suggestion
from pipeline.ops.gemm.hopper_cost import estimate_us
from pipeline.ops.gemm.hopper_variant import (
    BAND_ROWS,
    EPILOGUES,
    LINE_BYTES,
    MAX_CLUSTER,
    MAX_STAGES,
    MAX_TILE,
    SCHEDULES,
    Variant,
    ceil_div,
    round_up,
)
from pipeline.ops.gemm.hopper_view import View
from pipeline.ops.kernel import Params

TUNABLES = (
    *("tile_m", "tile_n", "tile_k", "stages", "cluster_m", "cluster_n"),
    *("schedule", "split_k", "epilogue", "swap", "group"),
)
_WORDS = {"schedule": SCHEDULES, "epilogue": EPILOGUES}

Given = dict[str, Any]


def choose_variant(view: View, facts: DeviceFacts, params: Params) -> Variant:
    for name, value in params.items():
        _check_value(name, value)
    return _cheapest(view, facts, tuple(params.items()))


def tunables_of(variant: Variant) -> Params:
    return {name: variant.view.swapped if name == "swap" else getattr(variant, name) for name in TUNABLES}


def _check_value(name: str, value: object) -> None:
    key = f"kernel.params.{name}"
    if name in _WORDS:
        if value not in _WORDS[name]:
            raise ConfigError(f"{key}: there is no {name} {value}. {suggestion(str(value), _WORDS[name])}")
    elif name == "swap":
        if value not in (False, True):
            raise ConfigError(f"{key}: {value!r} is neither true nor false.")
    elif not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise ConfigError(f"{key}: {value!r} is not a count. Use a whole number from 1, or leave it out.")


@lru_cache(maxsize=256)
def _cheapest(view: View, facts: DeviceFacts, params: tuple[tuple[str, Any], ...]) -> Variant:
    given = dict(params)
    if view.e and given.get("swap"):
        raise NotSupported("gemm_hopper: swap must be false, since only wgmma's first operand can be sparse.")
    usable, rule = [], None
    for variant in candidates(view, facts, given):
        if broken := complete(variant, given):
            rule = rule or broken
        else:
            usable.append(variant)
    if not usable:
        raise NotSupported(f"gemm_hopper: {rule}.")
    return min(usable, key=estimate_us)


def complete(variant: Variant, given: Given) -> str | None:
    """Sets the stages and the group, or returns the rule that the variant breaks."""
    if rule := variant.broken_rule():
        return rule
    variant.stages = given.get("stages") or max(variant.most_stages, 2)
    if not 2 <= variant.stages <= MAX_STAGES:
        return f"stages must be from 2 to {MAX_STAGES}"
    if (needed := variant.shared_bytes) > (limit := variant.facts.shared_bytes_per_block):
        return f"{variant.stages} stages of this tile need {needed} bytes of shared memory, and a block has {limit}"
    variant.group = given.get("group") or _square_group(variant)
    return None


def _square_group(variant: Variant) -> int:
    """The rows of patches that make one wave about square, and so read the least, in groups of equal height."""
    rows = variant.patch_grid[0]
    side = math.sqrt(variant.slots * variant.tile_m * variant.tile_n)
    return ceil_div(rows, max(round(rows * variant.tile_m * variant.cluster_m / side), 1))


def candidates(view: View, facts: DeviceFacts, given: Given) -> Iterator[Variant]:
    """The variants worth estimating, the plainest first. Some may break a rule."""

    def options(name: str, worthwhile: Iterable[Any]) -> Iterable[Any]:
        return (given[name],) if name in given else worthwhile

    for swap in options("swap", (False,) if view.e else (False, True)):
        side = view.swap() if swap else view
        for tile_m, tile_n in product(options("tile_m", _tile_heights(side)), options("tile_n", _tile_widths(side))):
            across = ceil_div(side.d.rows, tile_m), ceil_div(side.d.columns, tile_n)
            tiles = across[0] * across[1] * side.d.batch
            tile_k = given.get("tile_k") or _tile_depth(side, tile_m, tile_n)
            clusters = product(
                *(options(name, (1, 2)[:count]) for name, count in zip(("cluster_m", "cluster_n"), across, strict=True))
            )
            for (cluster_m, cluster_n), (schedule, split_k) in product(clusters, _splits(tiles, facts, given)):
                if cluster_m * cluster_n == 4 and not ("cluster_m" in given and "cluster_n" in given):
                    continue
                variant = Variant(side, facts, tile_m, tile_n, tile_k, cluster_m, cluster_n, schedule, split_k, "boxed")
                variant.epilogue = given.get("epilogue") or (
                    "direct" if tile_n <= 32 or variant.broken_rule() else "boxed"
                )
                yield variant


def _even_tiles(extent: int, largest: Iterable[int], multiple: int) -> list[int]:
    """For each size, the smallest that covers the extent in as many tiles."""
    return list(dict.fromkeys(round_up(ceil_div(extent, ceil_div(extent, size)), multiple) for size in largest))


def _tile_heights(view: View) -> list[int]:
    heights = _even_tiles(view.d.rows, range(BAND_ROWS, MAX_TILE + 1, BAND_ROWS), BAND_ROWS)
    if view.d.columns <= BAND_ROWS and not view.a.transposed and not view.e:  # streaming A is all that counts
        heights += _even_tiles(view.d.rows, (16, 32, 40, 48, 56, 80, 96, 112), 8)
    return list(dict.fromkeys(heights))


def _tile_widths(view: View) -> list[int]:
    sizes = (16, 32, 48, *range(64, MAX_TILE + 1, 16))
    widths = _even_tiles(view.d.columns, sizes, 16)
    return list(dict.fromkeys(widths + _even_tiles(view.d.columns, sizes, 8)))


def _tile_depth(view: View, tile_m: int, tile_n: int) -> int:
    line = LINE_BYTES // view.input_bytes
    return 2 * line if tile_m + tile_n <= 128 and not view.promotes else line


def _splits(tiles: int, facts: DeviceFacts, given: Given) -> list[tuple[str, int]]:
    most = facts.sm_count // tiles
    splits = [("persistent", 1)]
    splits += [("split_cluster", count) for count in (2, 3, 4, 6, MAX_CLUSTER) if count <= most]
    splits += [("split_workspace", count) for count in dict.fromkeys((most // 2, most)) if count > 2]
    if "split_k" in given:
        splits = [
            (schedule, given["split_k"]) for schedule in (SCHEDULES[1:] if given["split_k"] > 1 else SCHEDULES[:1])
        ]
    if "schedule" in given:
        fallback = [(given["schedule"], given.get("split_k", 2))]
        splits = [split for split in splits if split[0] == given["schedule"]] or fallback
    return splits
