"""Which kinds of extra data a case can afford. Costs count elements, so that no verdict depends on the clock."""

from collections.abc import Iterator, Sequence

from pipeline.stages.case import Case
from pipeline.tensor.patterns import PATTERNS
from pipeline.verify.extra_data import ExtraData
from pipeline.verify.reference import Expectation

# How many of each cost as much as one element of a reference that is computed whole.
_TERMS, _IN_PIECES, _ON_A_GPU = 256, 2, 256


def affordable(
    case: Case, every: Sequence[ExtraData], expected: Sequence[Expectation], budget: float
) -> Iterator[ExtraData]:
    """`expected` is what the references that will be asked made of the usual data."""
    elements = sum(tensor.spec.size for tensor in case.plan.tensors.values())
    known = [each.extra_cost for each in expected if each.extra_cost is not None]
    is_known = len(known) == len(expected) and not case.current.user_check
    terms = sum(case.tensors[each.tensor].spec.size * each.depth for each in expected)
    references = sum(known) / _IN_PIECES if is_known else terms / _TERMS
    for data in every:
        fills = filter(None, {**case.current.fills, **data.fills}.values())
        by_host = any(fill.kind in (*PATTERNS, "file", "function") or fill.provider == "host" for fill in fills)
        stays_on_gpu = is_known and case.device.facts.is_gpu and not by_host
        if (cost := 1 + references + elements / (_ON_A_GPU if stays_on_gpu else 1)) <= budget:
            budget -= cost
            yield data
