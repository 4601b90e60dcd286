"""The sanitizer's verdict on a subject's launches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from pipeline.compiler.program import Binary
from pipeline.device.arguments import bind
from pipeline.device.host.sanitizer import ALL_CLUSTERS, Report, Watched, sanitizing
from pipeline.device.launch import Launch
from pipeline.device.protocol import Device

# What unwritten memory holds. In every type: a NaN or -1, then a great value, a great negative one, and zero.
_POISON, *_OTHER_POISONS = 0xFF, 0x7B, 0xFB, 0x00
_MOST_LINES_NAMED = 3

Step = tuple[Launch, Binary]


@dataclass
class Findings:
    fault: str = ""
    warnings: list[str] = field(default_factory=list)
    obstacle: str = ""  # why the sanitizer could not go on
    share: float = 1  # the least, among the launches, of the blocks that it followed to their end


def sanitize(device: Device, tensors: Mapping[str, Watched], steps: Sequence[Step], budget: int) -> Findings:
    """The tensors must be as the first launch would find them. They may be left as any later launch would.

    The mirror carries on from launch to launch while each runs whole. After one that does not, the device runs them,
    and a new mirror starts from its memory.
    """
    findings = Findings()
    while True:
        reports = _rehearse(device, tensors, steps, budget)
        last, stretch = reports[-1], steps[: len(reports)]
        findings.warnings += last.warnings
        findings.share = min(findings.share, last.finished / last.clusters if last.clusters else 1)
        findings.obstacle = last.obstacle
        findings.fault = last.fault or _dependence_on_unwritten(device, tensors, stretch, reports)
        steps, budget = steps[len(reports) :], max(budget - sum(report.spent for report in reports), 0)
        if findings.fault or findings.obstacle or not steps:
            return findings
        for launch, binary in stretch:
            bind(device, launch, {name: each.ref for name, each in tensors.items()}, binary)()
        tensors = {name: replace(each, is_unwritten=False) for name, each in tensors.items()}


def _rehearse(device: Device, tensors: Mapping[str, Watched], steps: Sequence[Step], budget: int) -> list[Report]:
    reports: list[Report] = []
    with sanitizing(device, tensors, _POISON) as run:
        for left, step in zip(range(len(steps), 0, -1), steps, strict=True):
            reports.append(run(*step, budget * 3 // 4 if left > 1 else budget, ALL_CLUSTERS))
            budget = max(budget - reports[-1].spent, 0)
            if not reports[-1].is_whole:
                break
    return reports


def _dependence_on_unwritten(
    device: Device, tensors: Mapping[str, Watched], steps: Sequence[Step], reports: Sequence[Report]
) -> str:
    """To load such memory is no fault. So the same blocks run again with other values there, and results must agree."""
    first = reports[-1]
    clusters = ALL_CLUSTERS if first.is_whole else first.worth_repeating

    def repeat(poison: int) -> Report | None:
        with sanitizing(device, tensors, poison) as run:
            for step, before in zip(steps, reports, strict=True):
                count = clusters if before is first else ALL_CLUSTERS
                report = run(*step, 4 * before.spent + 1000, count)
                if report.finished < min(count, report.clusters):
                    return report if report.fault else None
        return report

    if not first.has_used_poison or not clusters or not (usual := first if first.is_whole else repeat(_POISON)):
        return ""
    for poison in _OTHER_POISONS:
        if (other := repeat(poison)) and (other.fault or (other.has_used_poison and other.digest != usual.digest)):
            if usual.doubt:
                return usual.doubt
            lines = [line for line in usual.unwritten if line in other.unwritten] or list(usual.unwritten)
            reads = "".join(f"\n  at {line}, {usual.unwritten[line]}" for line in lines[:_MOST_LINES_NAMED])
            return f"the result depends on memory that was never written:{reads}"
    return ""
