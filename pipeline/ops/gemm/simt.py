"""gemm_simt: every type and layout, on every device, with no tensor cores."""

from pipeline.device.protocol import DeviceFacts
from pipeline.ops.gemm import tiled
from pipeline.ops.gemm.problem import GemmProblem
from pipeline.ops.gemm.tiled_cores import Shape, SimtCore, simt_shapes
from pipeline.ops.kernel import KernelPlan, Params

TUNABLES = ("tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "stages", "vectorize")


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> KernelPlan:
    core = SimtCore(problem, simt_shapes(problem)[0])
    small = tiled.is_small(problem)
    m, n = tiled.given_tile(params, 32, 32) if small else tiled.choose_tile(core, facts, params)
    k = tiled.count(params, "tile_k", 4 * core.vector_k)
    tiling = tiled.Tiling(
        core,
        tile=Shape(m, n, k),
        warp=Shape(*tiled.choose_warp(core, m, n, params), k),
        stages=tiled.count(params, "stages", 2, least=2),
        vectorize=tiled.choose_vectorize(params, not small),
    )
    return tiled.plan_tiled("gemm_simt", TUNABLES, tiling, facts)
