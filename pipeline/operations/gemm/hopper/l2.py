"""What a variant of the Hopper kernel tells L2: which tensors give way in it, and which to fetch ahead."""

from pipeline.operations.gemm.hopper.variant import Variant
from pipeline.operations.gemm.hopper.view import Operand

_FEW_READERS = 3
_MANY_READERS = 32
_NARROW_ROWS = 160
_LARGEST_RESULT = 0.8  # of L2, to stay in it
_LARGEST_PANEL = 0.36  # of L2, each half of which keeps its own copy of what all the SMs read


def l2_macros(variant: Variant) -> dict[str, int | str]:
    """A build for any_m keeps no panel, since at another m its B may be the operand to keep."""
    built = variant.anchor or variant
    view, keeps_panel = built.view, not variant.anchor and _keeps_panel(variant)
    return {
        "A_EVICTION": _eviction(_is_streamed(built, view.a, built.patch_columns)),
        "B_EVICTION": _eviction(keeps_panel or _is_streamed(built, view.b, built.patch_rows)),
        "D_EVICTION": _eviction(keeps_panel),
        "A_PREFETCHED": int(_is_prefetched(built, view.a, built.patch_columns)),
        "B_PREFETCHED": int(_is_prefetched(built, view.b, built.patch_rows)),
    }


def _eviction(gives_way: bool) -> str:
    return "kFirst" if gives_way else "kNormal"


def _result_stays(variant: Variant) -> bool:
    return variant.view.d.bytes < _LARGEST_RESULT * variant.facts.l2_bytes


def _keeps_panel(variant: Variant) -> bool:
    """Whether wave after wave reads the same rows of A, and those could stay in L2 were B and D to give way. With
    clusters, or with C to load, that has measured slower."""
    view = variant.view
    is_plain = not (view.groups or view.e or view.c or view.is_implicit) and view.d.batch == 1
    if not is_plain or variant.sharers > 1 or _result_stays(variant):
        return False
    height = min(variant.group, variant.patch_rows)
    panel, room = view.a.lines.bytes * height / variant.patch_rows, _LARGEST_PANEL * variant.facts.l2_bytes
    return height * variant.patch_columns > variant.slots and panel <= room < view.b.lines.bytes


def _is_streamed(variant: Variant, operand: Operand, readers: int) -> bool:
    """It is read once, by a few neighbours at most, and cannot stay anyway. If D stays in its place, DRAM need only
    read."""
    view = variant.view
    is_read_once = readers <= (1 if view.groups or operand.is_implicit else _FEW_READERS)
    if view.groups and not operand.is_ragged:  # a usual group's
        rows, tile = (view.columns, variant.tile_n) if view.swapped else (view.rows, variant.tile_m)
        is_read_once = 2 * rows / view.groups <= tile
    is_large = operand.lines.batch >= view.d.batch and operand.lines.bytes > variant.facts.l2_bytes
    return is_read_once and is_large and _result_stays(variant)


def _is_prefetched(variant: Variant, operand: Operand, readers: int) -> bool:
    """A narrow operand that many blocks read. Were each step's lines fetched only when due, all would wait on them."""
    lines = operand.lines
    if operand.transposed or operand.is_implicit or operand.is_repacked or operand.is_gated or variant.view.groups:
        return False
    is_small = lines.batch == 1 and lines.rows <= _NARROW_ROWS and lines.bytes <= variant.facts.l2_bytes / 8
    return is_small and readers >= _MANY_READERS
