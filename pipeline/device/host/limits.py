"""The limits of the GPU architecture that the host device stands in for."""

import os
import re
from dataclasses import dataclass
from math import prod

from pipeline.compiler.program import Resources
from pipeline.device.launch import MAX_BLOCK, MAX_GRID, Dim3
from pipeline.device.protocol import DeviceFacts, Geometry
from pipeline.errors import ConfigError, InvalidProblem, NotSupported, suggestion

# Few, so that a grid that fills the device is quick; and the same everywhere, as results may depend on the grid.
SM_COUNT = 4
_LARGEST_CLUSTER = 16
_REGISTERS_PER_QUARTER_SM = 16384


@dataclass(frozen=True)
class _Architecture:
    threads_per_sm: int
    blocks_per_sm: int
    shared_kib_per_sm: int
    shared_kib_per_block: int


_ARCHITECTURES = {
    "sm_75": _Architecture(1024, 16, 64, 64),
    "sm_80": _Architecture(2048, 32, 164, 163),
    "sm_86": _Architecture(1536, 16, 100, 99),
    "sm_87": _Architecture(1536, 16, 164, 163),
    "sm_88": _Architecture(1536, 16, 100, 99),
    "sm_89": _Architecture(1536, 24, 100, 99),
    "sm_90": _Architecture(2048, 32, 228, 227),
    "sm_100": _Architecture(2048, 32, 228, 227),
    "sm_103": _Architecture(2048, 32, 228, 227),
    "sm_110": _Architecture(1536, 24, 228, 227),
    "sm_120": _Architecture(1536, 24, 100, 99),
    "sm_121": _Architecture(1536, 24, 100, 99),
}


def host_facts(arch: str) -> DeviceFacts:
    name = re.sub(r"^(?:sm_?)?(\d+)a?$", r"sm_\1", str(arch).lower())
    if name not in _ARCHITECTURES:
        raise ConfigError(f"device.arch: {arch} is not an architecture. {suggestion(name, _ARCHITECTURES)}")
    limits = _ARCHITECTURES[name]
    major, minor = divmod(int(name.removeprefix("sm_")), 10)
    return DeviceFacts(
        kind="host",
        ordinal=0,
        name=f"host ({name})",
        arch=f"{name}a" if major >= 9 else name,
        capability=(major, minor),
        sm_count=SM_COUNT,
        shared_bytes_per_block=limits.shared_kib_per_block << 10,
        shared_bytes_per_sm=limits.shared_kib_per_sm << 10,
        l2_bytes=0,
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2,
    )


def blocks_per_sm(facts: DeviceFacts, resources: Resources, threads: int, shared_bytes: int) -> int:
    limits = _ARCHITECTURES[facts.arch.removesuffix("a")]
    shared = resources.static_shared_bytes + shared_bytes
    if threads > (resources.max_threads or facts.max_threads_per_block) or shared > facts.shared_bytes_per_block:
        return 0
    reserved = facts.shared_bytes_per_sm - facts.shared_bytes_per_block
    warps = min(limits.threads_per_sm // 32, _warps_that_registers_allow(resources))
    by_shared = facts.shared_bytes_per_sm // max(_round_up(shared + reserved, 128), 1)
    return min(limits.blocks_per_sm, warps // (_round_up(threads, 32) // 32), by_shared)


def resident_blocks(
    facts: DeviceFacts, resources: Resources, threads: int, shared_bytes: int, cluster: Dim3 | None
) -> int:
    """Whole clusters, and at least one of any size that a GPU, with its many more SMs, would hold."""
    blocks, size = facts.sm_count * blocks_per_sm(facts, resources, threads, shared_bytes), prod(cluster or (1,))
    return blocks and max(blocks // size, 1) * size


def check_geometry(facts: DeviceFacts, resources: Resources, geometry: Geometry) -> None:
    """Refuses what the GPU would."""
    threads, shared = prod(geometry.block), resources.static_shared_bytes + geometry.shared_bytes
    cluster, largest_cluster = geometry.cluster or (1, 1, 1), _LARGEST_CLUSTER if facts.capability >= (9, 0) else 1
    if not 1 <= prod(cluster) <= largest_cluster:
        raise NotSupported(f"{facts.arch} has no clusters of {prod(cluster)} blocks: the most is {largest_cluster}")
    if any(size % step for size, step in zip(geometry.grid, cluster, strict=True)):
        raise InvalidProblem(f"a grid of {geometry.grid} is not a multiple of the cluster {cluster}")
    if threads > facts.max_threads_per_block:
        raise NotSupported(f"a block of {threads} threads is more than the {facts.max_threads_per_block} allowed")
    for name, size, largest in (("grid", geometry.grid, MAX_GRID), ("block", geometry.block, MAX_BLOCK)):
        if not all(1 <= length <= most for length, most in zip(size, largest, strict=True)):
            raise NotSupported(f"a {name} of {size} is outside the limits of (1, 1, 1) to {largest}")
    if resources.max_threads and threads > resources.max_threads:
        raise NotSupported(f"a block of {threads} threads is more than its __launch_bounds__({resources.max_threads})")
    if threads > (most := 32 * _warps_that_registers_allow(resources)):
        raise NotSupported(
            f"a block of {threads} threads needs too many registers: at {resources.registers} a thread, {most} fit"
        )
    if shared > facts.shared_bytes_per_block or geometry.shared_bytes < 0:
        raise NotSupported(
            f"a block needs {shared} bytes of shared memory, and {facts.arch} allows {facts.shared_bytes_per_block}"
        )
    resident = resident_blocks(facts, resources, threads, geometry.shared_bytes, cluster)
    if geometry.cooperative and prod(geometry.grid) > resident:
        raise NotSupported(
            f"a cooperative launch of {prod(geometry.grid)} blocks is more than the {resident} that the host device "
            "holds at once. Size the grid from the SM count or the occupancy."
        )


def _warps_that_registers_allow(resources: Resources) -> int:
    return 4 * (_REGISTERS_PER_QUARTER_SM // (32 * _round_up(max(resources.registers, 1), 8)))


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit
