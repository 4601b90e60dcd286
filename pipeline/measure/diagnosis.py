"""What counters show, in a few lines. Nothing is said that they do not show."""

import linecache
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

_MOST_LINES = 3
_LEAST_SHARE_NAMED = 0.05
_WASTEFUL = 0.8  # an efficiency below this is worth a sentence
_BUSY = 0.6  # of a unit's peak; Nsight Compute draws the line there too
_PLACE = re.compile(r"(.*?):(\d+)((?: \(from .*\))?)", re.DOTALL)

UNITS = {
    "dram": "DRAM",
    "l2": "the L2",
    "l1": "the L1 and shared memory",
    "tensor": "the tensor cores",
    "fp64": "the f64 units",
    "alu": "the integer and logic units",
    "special": "the special-function units",
    "issue": "instruction issue",
}
STALLS = {
    "long_scoreboard": "global or local memory",
    "short_scoreboard": "shared memory or a special function",
    "barrier": "a barrier",
    "membar": "a fence",
    "wait": "the instruction before",
    "math_pipe_throttle": "a busy arithmetic unit",
    "mio_throttle": "the shared-memory queue",
    "lg_throttle": "the global-memory queue",
    "tex_throttle": "the texture queue",
    "not_selected": "their turn to issue",
    "no_instruction": "instructions to be fetched",
    "imc_miss": "constants to be fetched",
    "branch_resolving": "a branch",
    "dispatch_stall": "the dispatcher",
    "drain": "stores to finish",
    "gmma": "wgmma",
    "sleeping": "a sleep to end",
}

Costs = Mapping[str, tuple[float, str]]  # by source line: how much it costs, and that in words


@dataclass
class Counts:
    values: dict[str, float]  # by column, without "counters."
    shared_turns: float = 0  # the conflicts among them
    lines: dict[str, Costs] = field(default_factory=dict)  # by the column that they explain; "time" on a GPU

    def under(self, group: str) -> dict[str, float]:
        """The columns `group.*`, greatest first."""
        found = {name.partition(".")[2]: value for name, value in self.values.items() if name.startswith(f"{group}.")}
        return dict(sorted(found.items(), key=lambda item: -item[1]))


def limit(counts: Counts) -> str | None:
    """The unit that is near its peak, or "latency" if none is."""
    unit, share = next(iter(counts.under("busy").items()), (None, 0))
    return unit if unit is None or share >= _BUSY else "latency"


def diagnose(counts: Counts) -> str:
    lines = []
    for sentence, subject in _findings(counts):
        lines += [sentence, *_costliest(counts.lines.get(subject, {}))]
    return "\n".join(lines)


def _findings(counts: Counts) -> Iterator[tuple[str, str]]:
    values = counts.values
    if busy := counts.under("busy"):
        unit, share = next(iter(busy.items()))
        if share >= _BUSY:
            yield f"Limited by {UNITS[unit]}, at {share:.0%} of peak.", ""
        else:
            occupancy = f"Achieved occupancy is {values['achieved_occupancy']:.0%}"
            yield f"Limited by latency: the busiest unit, {UNITS[unit]}, is at {share:.0%} of peak. {occupancy}.", ""
    if stalls := [each for each in counts.under("stalls").items() if each[1] >= _LEAST_SHARE_NAMED][:2]:
        waits = ", and ".join(f"{share:.0%} for {STALLS.get(reason, reason)}" for reason, share in stalls)
        yield f"Of their time, warps wait {waits}.", ""
    conflicts = values.get("bank_conflicts", 0)
    if conflicts and ("bank_conflicts" in counts.lines or conflicts >= _LEAST_SHARE_NAMED * counts.shared_turns):
        yield (
            f"Bank conflicts take {conflicts / max(counts.shared_turns, conflicts):.0%} of shared memory's turns.",
            "bank_conflicts",
        )
    for kind in ("load", "store"):
        if (share := values.get(name := f"global_{kind}_efficiency", 1)) < _WASTEFUL:
            yield f"Global {kind}s use {share:.0%} of the 32-byte sectors that they touch.", name
    if (share := values.get("warp_efficiency", 1)) < _WASTEFUL:
        yield f"On average {32 * share:.1f} of a warp's 32 lanes are active.", "warp_efficiency"
    for subject, sentence in (("time", "Warps spend most time at:"), ("instructions", "Most instructions come from:")):
        if counts.lines.get(subject):
            yield sentence, subject


def _costliest(costs: Costs) -> list[str]:
    total = sum(cost for cost, _ in costs.values())
    ranked = sorted(costs.items(), key=lambda item: -item[1][0])[:_MOST_LINES]
    least = min(_LEAST_SHARE_NAMED * total, ranked[0][1][0]) if ranked else 0
    return [_quoted(place, words) for place, (cost, words) in ranked if cost and cost >= least]


def _quoted(place: str, words: str) -> str:
    if not (match := _PLACE.fullmatch(place)):
        return f"  {place}: {words}"
    path, line, callers = match.groups()
    linecache.checkcache(path)
    return f"  {PurePath(path).name}:{line}{callers}: {words} | {linecache.getline(path, int(line)).strip()}".rstrip(
        " |"
    )
