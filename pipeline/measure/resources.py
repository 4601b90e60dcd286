"""What a subject's launches take of an SM. It needs no run, so a wrong kernel has these too."""

import math
from collections.abc import Mapping, Sequence

from pipeline.compiler.program import Binary, Build
from pipeline.device.arguments import geometry
from pipeline.device.launch import Launch
from pipeline.device.protocol import Device
from pipeline.results.record import Value


def resources(device: Device, launches: Sequence[Launch], binaries: Mapping[Build, Binary]) -> dict[str, Value]:
    """Of several launches, the worst of each figure."""
    facts, rows = device.facts, []
    for each in launches:
        if each.build.is_launcher:
            return {}
        kernel, used = device.load(binaries[each.build]), binaries[each.build].resources
        threads = math.prod(geometry(each, kernel).block)
        resident = kernel.resident_blocks(threads, each.shared_bytes) * (threads + -threads % 32)
        occupancy = resident / (facts.sm_count * facts.max_threads_per_sm)
        rows.append((used.registers, used.spill_bytes, used.static_shared_bytes + each.shared_bytes, occupancy))
    if not rows:
        return {}
    registers, spills, shared, occupancies = zip(*rows, strict=True)
    worst = {"registers": max(registers), "spill_bytes": max(spills), "shared_bytes": max(shared)}
    return worst | ({"occupancy": min(occupancies)} if facts.is_gpu else {})
