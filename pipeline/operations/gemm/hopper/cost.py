"""How long a variant of the Hopper kernel should take: its slowest resource, then what cannot overlap with the loop.

The constants are least-squares fits to sweeps on an H100 and an H200; benchmarks/fit_costs.py fits them again.
Only the order of the estimates matters.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.estimates import Resources
from pipeline.operations.gemm.hopper.variant import BAND_ROWS, Variant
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
    starved: float = 0.0722
    shared_reads: float = 0.00367
    shared_writes: float = 0.000247
    instructions: float = 7.73
    steps: float = 59.6
    waits: float = 136
    register_loads: float = 12.1
    promoted: float = 0.895
    scale_products: float = 5.52
    promotions: float = 81.4
    promoting_tensor: float = 1.24
    sparse_traffic: float = 0.00838
    sparse_turns: float = 0.00641
    sparse_steps: float = 159
    received: float = 0.00641
    fetched: float = 0.000406
    copies: float = 6.86
    gathers: float = 42.3
    gathers_across: float = 19
    straddling: float = 0.00252
    split_sectors: float = 0.0198
    zeroed: float = 0.0122
    untrimmed: float = 0.0172
    sparse_lines: float = 1.18
    metadata_lines: float = 1.23
    round_trips: float = 1830
    l2: float = 0.0137
    l2_straddling: float = 0.021
    contested: float = 0.009
    dram: float = 0.0764
    dram_results: float = 0.0423
    dram_runs: float = 0.193
    overlapping: float = 0.0428
    dram_straddling: float = 0.0127
    uneven: float = 0.00409
    reread: float = 0.0122
    power_tensor: float = 0.802
    power_promoted: float = 1.1
    power_shared: float = 0.000875
    power_l2: float = 0.000617
    power_dram: float = 0.00101
    launch: float = 8480
    ordering: float = 3860
    repacks: float = 2780
    repacked: float = 0.141
    first_stages: float = 0.00904
    cluster: float = 1050
    cluster_blocks: float = 23.6
    boxed: float = 0.0261
    boxes: float = 74.5
    box_lines: float = 1.05
    unheld: float = 0.0232
    parked: float = 0.0341
    tile_changes: float = 718
    plain_stores: float = 1.42
    direct_stores: float = 0.731
    late_addends: float = 91.2
    staged_c: float = 0.0312
    cluster_sums: float = 0.0821
    workspace_meetings: float = 2560
    workspace_writes: float = 0.0714
    workspace_sums: float = 0.00134
    workspace_reads: float = 12.2
    slices: float = 82.3
    collections: float = 28.8
    collected: float = 0.0125
    spilled: float = 93.2
    handed_over: float = 0.00471
    helped: float = 2000
    sharpness: float = 4.74  # of the maximum over the resources


_RESOURCES = Resources(
    Work._fields,
    *("tensor", "shared_reads", "promoted", "sparse_traffic", "sparse_turns", "received", "round_trips", "l2"),
    *("dram", "power_tensor", "launch"),
)
_NO_WORK = Work._make([0] * len(Work._fields))
COSTS = Costs()
cycles = _RESOURCES.cycles


def estimate_us(variant: Variant) -> float:
    return float(cycles(work_of(variant), COSTS)) / FITTED_MHZ


def rough_cycles(view: View, facts: DeviceFacts, tile_m: Any, tile_n: Any, split_k: Any, is_stream_k: Any) -> Any:
    """Of arrays of variants, from the largest terms alone. It only says which are worth an estimate."""
    sms, steps, bands = facts.sm_count, view.k * view.input_bytes / LINE_BYTES, -(-tile_m // BAND_ROWS)
    tiles = -(-view.rows // tile_m) * -(-view.columns // tile_n) * view.d.batch
    waves, even_steps = -(-tiles * split_k // sms), tiles * steps / sms
    own_steps = np.where(is_stream_k, np.maximum(even_steps + _HAND_OVER_STEPS, steps / 4), waves * steps / split_k)
    tensor, shared_reads = 2 * bands * tile_n, LINE_BYTES * bands * (BAND_ROWS + tile_n)
    loaded = LINE_BYTES * (np.minimum(tile_m, view.rows) + np.minimum(tile_n, view.columns))
    dram = (view.a.lines.bytes + view.b.lines.bytes) / sms * dram_slowness(facts)
    promotions = own_steps * (1 + (bands > 3)) * view.promotes
    work = _NO_WORK._replace(
        tensor=own_steps * tensor,
        shared_reads=own_steps * shared_reads,
        shared_writes=own_steps * loaded,
        instructions=own_steps * 4 * (1 + (bands > 3)),
        starved=own_steps * tensor / np.maximum(_RING_BYTES // loaded - 1, 1) ** 3,
        waits=own_steps * (bands > 1),
        promoted=promotions * tile_n / 2,
        promotions=promotions,
        promoting_tensor=promotions * 2 * tile_n,
        steps=own_steps * np.minimum(loaded / (20 << 10), 1),
        received=own_steps * loaded,
        fetched=own_steps * loaded * 0.75,
        l2=even_steps * loaded * 0.75,
        dram=dram,
        uneven=dram * np.maximum(own_steps / even_steps - 1, 0),
        power_tensor=even_steps * tensor,
        power_shared=even_steps * shared_reads,
        power_l2=even_steps * loaded * 0.75,
        boxed=tile_m * tile_n * view.d.element_bytes / split_k,
        tile_changes=waves - 1,
        unheld=(waves - 1) * np.maximum(tile_m * tile_n - _HELD_SUMS, 0) * 4 * view.d.element_bytes,
        round_trips=own_steps * loaded / _RING_BYTES,
        launch=1,
        cluster=split_k > 1,
        workspace_writes=4 * tile_m * tile_n * (split_k > 1),
        helped=is_stream_k,
        workspace_sums=4 * tile_m * tile_n * (1 - 1 / split_k + is_stream_k),
        slices=split_k - 1,
    )
    return cycles(work, COSTS)
