"""How long a variant of the Hopper kernel should take."""

from pipeline.ops.gemm.hopper_variant import Variant


def estimate_us(v: Variant) -> float:
    view = v.view
    clock = 1700
    lines = v.tile_k * view.input_bytes / 128
    mma = v.padded_m / 64 * lines * max(2 * v.tile_n, 64 + v.tile_n) / (2 if view.e else 1)
    own = v.a_bytes / v.cluster_n + v.b_bytes / v.cluster_m
    step = max(mma, v.stage_bytes / 60, 1500 / (v.stages - 1)) + own / 400
    loop = v.waves * v.steps * step / clock
    l2 = v.tiles * v.split_k * v.steps * own / 7e6
    dram = (view.a.lines.bytes + view.b.lines.bytes) / 3e6
    tail = v.partial_bytes / (60 if v.epilogue == "boxed" else 25) / clock
    tail += {"persistent": 0, "split_cluster": 0.6, "split_workspace": 2}[v.schedule] + 0.2 * (v.sharers > 1)
    return 5.5 + (loop**6 + l2**6 + dram**6) ** (1 / 6) + tail
