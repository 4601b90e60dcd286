"""gemm_simt: every type and layout, on every device, with no tensor cores."""

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import choice
from pipeline.operations.gemm.tiled.cores import Shape, SimtCore, simt_shapes
from pipeline.operations.gemm.tiled.plan import Tiling
from pipeline.subjects.protocol import Params

TUNABLES = ("tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "stages", "split_k", "vectorize")


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    core = SimtCore(problem, simt_shapes(problem)[0])
    small = choice.is_small(problem)
    if small:
        m, n, splits = *choice.given_tile(params, 32, 32), choice.count(params, "split_k", 1)
    else:
        m, n, splits = choice.choose_tile(core, facts, params)
    k = choice.count(params, "tile_k", 4 * core.vector_k)
    tiling = Tiling(
        core,
        tile=Shape(m, n, k),
        warp=Shape(*choice.choose_warp(core, m, n, params), k),
        stages=choice.count(params, "stages", 3 if facts.capability >= (8, 0) else 2, least=2),
        vectorize=choice.choose_vectorize(params, not small),
        splits=splits,
    )
    return tiling.plan("gemm_simt", TUNABLES, facts)
