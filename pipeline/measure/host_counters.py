"""Counters on the host device, which sees every warp's addresses. kernels/host/counters has the rules."""

from collections import defaultdict
from typing import NamedTuple

from pipeline.device.host.interpreter import observing
from pipeline.device.protocol import Work
from pipeline.errors import NotSupported
from pipeline.measure.diagnosis import Costs, Counts


class Line(NamedTuple):
    instructions: int
    active_lanes: int
    shared_accesses: int
    turns_needed: int
    turns_taken: int
    loads_used: int  # bytes
    loads_moved: int
    stores_used: int
    stores_moved: int

    @property
    def conflicts(self) -> int:
        return self.turns_taken - self.turns_needed


def count(work: Work) -> Counts:
    with observing("counters") as report:
        work()
        rows = report()
    if not rows:
        raise NotSupported("the host device counts CUDA kernels, and this launches none")
    by_place = defaultdict(list)
    for place, *fields in rows:
        by_place[place].append(Line(*fields))
    lines = {place: _sum(each) for place, each in by_place.items()}
    total = _sum(list(lines.values()))
    counts = Counts({"bank_conflicts": total.conflicts, "instructions": total.instructions}, total.turns_taken)
    counts.lines["bank_conflicts"] = {
        place: _conflicts(_sum([part for part in by_place[place] if part.conflicts]))
        for place, line in lines.items()
        if line.conflicts
    }
    counts.lines["instructions"] = {
        place: (line.instructions, f"{line.instructions / total.instructions:.0%}") for place, line in lines.items()
    }
    for name, parts in {
        "global_load_efficiency": {place: (line.loads_used, line.loads_moved) for place, line in lines.items()},
        "global_store_efficiency": {place: (line.stores_used, line.stores_moved) for place, line in lines.items()},
        "warp_efficiency": {place: (line.active_lanes, 32 * line.instructions) for place, line in lines.items()},
    }.items():
        used, offered = map(sum, zip(*parts.values(), strict=True))
        if offered:
            counts.values[name], counts.lines[name] = used / offered, _waste(parts)
    return counts


def _sum(lines: list[Line]) -> Line:
    return Line(*map(sum, zip(*lines, strict=True)))


def _conflicts(line: Line) -> tuple[int, str]:
    return line.conflicts, f"{line.conflicts:,} conflicts, {line.conflicts / line.shared_accesses:.3g} an access"


def _waste(parts: dict[str, tuple[int, int]]) -> Costs:
    return {
        place: (offered - used, f"{used / offered:.0%} used") for place, (used, offered) in parts.items() if offered
    }
