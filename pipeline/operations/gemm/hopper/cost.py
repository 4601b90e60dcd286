"""How long a variant of the Hopper kernel should take: its slowest resource, then what cannot overlap with the loop.

The constants are least-squares fits to sweeps on an H100 and an H200; benchmarks/fit_costs.py fits them again.
Only the order of the estimates matters.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.estimates import Resources
from pipeline.operations.gemm.hopper.variant import BAND_ROWS, GPCS, Variant
from pipeline.operations.gemm.hopper.view import LINE_BYTES, View
from pipeline.operations.gemm.hopper.work import Work, dram_slowness, work_of

FITTED_MHZ = 1750
_HAND_OVER_STEPS = 3
_RING_BYTES = 208 << 10
_HELD_SUMS = 128 * 256  # a larger tile leaves too few registers to hold it while the next is summed


@dataclass(frozen=True)
class Costs:
    """In SM cycles, for each unit of the `Work` field of the same name."""

    tensor: float = 1
    starved: float = 0.101
    shared_reads: float = 0.00498
    instructions: float = 8.14
    lone_products: float = 0.261
    sparse_stages: float = 0.00464
    waits: float = 147
    register_loads: float = 12.4
    column_scales: float = 80
    promoting_tensor: float = 0.744
    promoted_ahead: float = 2.03
    promotions: float = 43.8
    scale_products: float = 13.6
    received: float = 0.0123
    straddling: float = 0.0141
    cut_sectors: float = 0.005
    narrow_lines: float = 1.12
    stub_lines: float = 11.5
    metadata_lines: float = 0.606
    stored: float = 0.0187
    round_trips: float = 1900
    phase_copies: float = 171
    l2: float = 0.0169
    drifted: float = 0.0073
    gathered: float = 0.0085
    contested: float = 0.0258
    dram: float = 0.0692
    dram_results: float = 0.0266
    unpaired: float = 0.00776
    read_twice: float = 0.002
    misaligned: float = 0.026
    dram_runs: float = 0.548
    uneven: float = 0.00539
    reread: float = 0.0223
    power_tensor: float = 0.39
    power_promoted: float = 1.37
    power_shared: float = 0.00456
    power_l2: float = 0.00019
    launch: float = 8080
    copies: float = 3060
    waited_for: float = 2600
    repacked: float = 0.306
    scattered: float = 0.003
    stages: float = 169
    first_stages: float = 0.0607
    cluster: float = 208
    split_sectors: float = 0.00684
    half_steps: float = 27.2
    crowded_scales: float = 0.205
    idle_phases: float = 0.915
    boxed: float = 0.026
    boxes: float = 146
    box_lines: float = 1.87
    unheld: float = 0.0271
    parked: float = 0.0422
    tile_changes: float = 556
    plain_stores: float = 2.35
    direct_stores: float = 1.76
    late_addends: float = 118
    split_addends: float = 0.45
    split_depth: float = 913
    cluster_sums: float = 0.0901
    meetings: float = 575
    workspace_writes: float = 0.0998
    helped: float = 1300
    collected: float = 0.022
    handed_over: float = 0.0103
    sharpness: float = 6.43  # of the maximum over the resources


_FIRST_FIELDS = ("tensor", "shared_reads", "promoting_tensor", "received", "round_trips", "l2", "dram", "power_tensor")
_RESOURCES = Resources(Work._fields, *_FIRST_FIELDS, "launch")
_NO_WORK = Work._make([0] * len(Work._fields))
COSTS = Costs()
cycles = _RESOURCES.cycles


def estimate_cycles(variant: Variant) -> float:
    return float(cycles(work_of(variant), COSTS))


def estimate_us(variant: Variant) -> float:
    return estimate_cycles(variant) / FITTED_MHZ


def rough_cycles(
    view: View, facts: DeviceFacts, tile_m: Any, tile_n: Any, split_k: Any, is_stream_k: Any, cluster: Any = (1, 1)
) -> Any:
    """Of arrays of variants, from the largest terms alone. It only says which are worth an estimate."""
    sms, steps, bands = facts.sm_count, view.k * view.input_bytes / LINE_BYTES, -(-tile_m // BAND_ROWS)
    tiles = -(-view.rows // tile_m) * -(-view.columns // tile_n) * view.d.batch
    waves, even_steps = -(-tiles * split_k // sms), tiles * steps / sms
    own_steps = np.where(is_stream_k, np.maximum(even_steps + _HAND_OVER_STEPS, steps / 4), waves * steps / split_k)
    straddling = sum(
        own_steps * LINE_BYTES * np.minimum(tile, extent) / sharers * operand.straddling
        for operand, tile, extent, sharers in (
            (view.a, tile_m, view.rows, cluster[1]),
            (view.b, tile_n, view.columns, cluster[0]),
        )
        if operand.straddling
    )
    tensor, shared_reads = 2 * bands * tile_n, LINE_BYTES * bands * (BAND_ROWS + tile_n)
    loaded = LINE_BYTES * (np.minimum(tile_m, view.rows) + np.minimum(tile_n, view.columns))
    dram = (view.a.lines.bytes + view.b.lines.bytes) / sms * dram_slowness(facts)
    merged = np.sqrt(np.minimum(tiles, sms / GPCS))  # if a GPC's tiles lay in a square
    l2 = (
        even_steps
        * LINE_BYTES
        * sum(
            np.minimum(tile, extent) / np.minimum(merged, -(-other // across))
            for tile, extent, other, across in (
                (tile_m, view.rows, view.columns, tile_n),
                (tile_n, view.columns, view.rows, tile_m),
            )
        )
    )
    promotions = own_steps * (1 + (bands > 3)) * view.promotes
    starts_within_sector = view.b.transposed * (tile_n % 16 > 0) * (tile_n < view.columns)
    work = _NO_WORK._replace(
        tensor=own_steps * tensor,
        starved=own_steps * tensor / np.maximum(_RING_BYTES // loaded - 1, 1) ** 3,
        shared_reads=own_steps * shared_reads,
        instructions=own_steps * 4 * (1 + (bands > 3)),
        waits=own_steps * (bands > 1) * np.minimum(loaded / (20 << 10), 1),
        promoting_tensor=promotions * 2 * tile_n * (bands > 2),
        promoted_ahead=promotions * tile_n / 2 * (bands <= 2),
        promotions=promotions,
        received=own_steps * loaded,
        stub_lines=even_steps * LINE_BYTES / view.input_bytes * (view.a.has_stub_lines + view.b.has_stub_lines),
        straddling=straddling,
        split_sectors=straddling / 2 + own_steps * LINE_BYTES * tile_n * starts_within_sector,
        round_trips=own_steps * loaded / _RING_BYTES,
        l2=l2,
        dram=dram,
        uneven=dram * np.maximum(own_steps / even_steps - 1, 0),
        power_tensor=even_steps * tensor,
        power_shared=even_steps * shared_reads,
        power_l2=l2,
        launch=1,
        copies=view.a.is_repacked + view.b.is_repacked,
        boxed=tile_m * tile_n * view.d.element_bytes / split_k,
        unheld=(waves - 1) * np.maximum(tile_m * tile_n - _HELD_SUMS, 0) * 4 * view.d.element_bytes,
        tile_changes=waves - 1,
        split_depth=np.log2(split_k),
        workspace_writes=4 * tile_m * tile_n * (split_k > 1),
        helped=is_stream_k,
        collected=4 * tile_m * tile_n * is_stream_k,
    )
    return cycles(work, COSTS)
