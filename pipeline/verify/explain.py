"""A mismatch in words."""

import cmath
from collections.abc import Iterable

from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.compare import Comparison

_SHOWN = 5


def explain(spec: TensorSpec, found: Comparison, where: str, is_poisoned: bool, unread: Iterable[str] = ()) -> str:
    """`unread` names the inputs that a right kernel never reads."""
    lines = [f"{spec.name}: {found.mismatches} of {found.count} elements are wrong ({where})"]
    if pattern := _pattern(spec, found, unread):
        lines.append(f"Pattern: {'; '.join(pattern)}.")
    for each in found.first[:_SHOWN]:
        element = f"{spec.name}[{', '.join(map(str, each.coordinate))}]"
        allowed = f", allowance {each.allowance:.2g}" if each.allowance > 0 and cmath.isfinite(each.computed) else ""
        lines.append(f"{element}: expected {_number(each.expected, spec)}, got {_number(each.computed, spec)}{allowed}")
    if is_poisoned and found.mismatches == found.count and (spec.dtype.is_integer or _starts_with_nans(found)):
        lines.append(f"{spec.name} starts poisoned. If the kernel adds into it, set tensors.{spec.name}.init.value=0.")
    return "\n".join(lines)


def remedy_for(spec: TensorSpec, found: Comparison, is_default: bool) -> str:
    """What to do if the kernel is right after all. `is_default`: the allowance is ours, and not the user's."""
    if spec.dtype.is_integer and not found.unwritten:
        return "If more than one answer is right, as with ties, judge it with verify.check in place of this reference."
    if not 1 <= found.allowance_used < cmath.inf:
        return ""
    advice = "give one of your own in" if is_default else "widen"
    return (
        f"The worst error is {found.allowance_used:.3g} times its allowance. "
        f"If the kernel is meant to be this rough, {advice} verify.tolerance.{spec.name}."
    )


def _starts_with_nans(found: Comparison) -> bool:
    return all(cmath.isnan(each.computed) for each in found.first)


def _number(value: complex, spec: TensorSpec) -> str:
    """With enough digits to tell any two values of the type apart."""
    return str(value) if spec.dtype.precision > 24 or spec.dtype.is_integer else f"{value:.9g}"


def _pattern(spec: TensorSpec, found: Comparison, unread: Iterable[str]) -> list[str]:
    remarks = []
    if found.unwritten:
        how_many = "" if found.unwritten == found.mismatches else f"{found.unwritten} of them "
        remarks.append(f"{how_many}never written")
    elif _starts_with_nans(found):
        last = " or ".join(unread) or "the output"
        remarks.append(f"NaN, as comes of reading padding, a guard band, unwritten workspace, or {last}")
    names = {1: ("element",), 2: ("row", "column")}.get(len(spec.extent)) or tuple(
        f"axis-{axis} position" for axis in range(len(spec.extent))
    )
    axes = zip(("batch", *names)[-len(spec.shape) :], spec.shape, found.bounds or (), strict=False)
    confined = [(name, size, low, high) for name, size, (low, high) in axes if _is_confined(size, low, high, found)]
    spans = [_span(*axis) for axis in confined]
    if len(spec.extent) == 2 and [name for name, *_ in confined][-2:] == ["row", "column"] and found.mismatches > 1:
        rows, columns = (high - low + 1 for _, _, low, high in confined[-2:])
        remarks.append(f"all in one tile of {rows} x {columns}: {', '.join(spans)}")
    elif spans:
        remarks.append(f"only {', '.join(spans)}")
    return remarks


def _is_confined(size: int, low: int, high: int, found: Comparison) -> bool:
    """Scattered mismatches miss an edge or two by chance; a block of them fills its span."""
    span = high - low + 1
    return span < size and (2 * span <= size or 2 * found.mismatches * size >= found.count * span)


def _span(name: str, size: int, low: int, high: int) -> str:
    plural = "batches" if name == "batch" else f"{name}s"
    if low == high:
        return f"the last {name} ({low})" if high == size - 1 else f"{name} {low}"
    return f"the last {high - low + 1} {plural} ({low} to {high})" if high == size - 1 else f"{plural} {low} to {high}"
