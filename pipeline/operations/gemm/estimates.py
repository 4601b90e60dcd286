"""What the GEMMs' cost models share."""

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter, mul
from typing import Any


class Resources:
    """Work is a run of fields for each resource, and last a run of those that cannot overlap with anything."""

    def __init__(self, fields: Sequence[str], *first_fields: str) -> None:
        starts = list(map(fields.index, first_fields))
        self._side_by_side, self._serial = [slice(*ends) for ends in pairwise(starts)], slice(starts[-1], None)
        self._in_order = attrgetter(*fields)

    def cycles(self, work: Sequence[Any], costs: Any) -> Any:
        """A smooth maximum over the resources, and then the rest. The amounts may be arrays."""
        spent = list(map(mul, work, self._in_order(costs)))
        times = [sum(spent[each]) for each in self._side_by_side]
        whole, sharpness = sum(times), costs.sharpness
        longest = whole * sum([(each / whole) ** sharpness for each in times]) ** (1 / sharpness)
        return longest + sum(spent[self._serial])
