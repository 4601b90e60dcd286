"""Binding the kernel under test to its memory, and launching it."""

import math

from pipeline.device.arguments import bind, geometry
from pipeline.device.protocol import Work
from pipeline.stages.case import Case


def bind_kernel(case: Case) -> Work:
    if case.config.kernel.builtin == "cublas":
        assert case.plan.gemm
        return case.kept.fastest_cublas(case.plan.gemm, case.tensors, case.config.timing)
    steps = [bind(case.device, each, case.tensors, case.binaries[each.build]) for each in case.plan.kernel.launches]
    _report_resources(case)

    def launch_all() -> None:
        for step in steps:
            step()

    return launch_all


def launch(case: Case) -> None:
    with case.kept.watch():
        case.launch()
        case.device.synchronize()
    case.launches += 1


def _report_resources(case: Case) -> None:
    """Of several launches, the worst of each figure."""
    facts, rows = case.device.facts, []
    for each in case.plan.kernel.launches:
        binary = case.binaries[each.build]
        kernel = case.device.load(binary)
        threads = math.prod(geometry(each, kernel).block)
        resident = kernel.resident_blocks(threads, each.shared_bytes) * (threads + -threads % 32)
        used = binary.resources
        occupancy = resident / (facts.sm_count * facts.max_threads_per_sm)
        rows.append((used.registers, used.spill_bytes, used.static_shared_bytes + each.shared_bytes, occupancy))
    if rows:
        registers, spills, shared, occupancies = zip(*rows, strict=True)
        case.outcome.metrics |= {"registers": max(registers), "spill_bytes": max(spills), "shared_bytes": max(shared)}
        if facts.is_gpu:
            case.report("occupancy", min(occupancies))
