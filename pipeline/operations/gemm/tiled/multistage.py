"""gemm_multistage: cp.async, ldmatrix and mma.sync, for Ampere and every later GPU."""

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import choice
from pipeline.operations.gemm.tiled.cores import Shape
from pipeline.operations.gemm.tiled.plan import Tiling, operands_of
from pipeline.subjects.protocol import Params

TUNABLES = (
    "tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "instruction_m", "instruction_k",
    "stages", "split_k", "vectorize",
)  # fmt: skip

# (16-byte vectors of k in a tile, stages), best first
DEEP_PIPELINES = ((8, 4), (8, 3))
SHALLOW_PIPELINES = ((4, 4), (4, 3), (4, 2))
RESERVED_SHARED_BYTES = 1024  # for each block, by the driver


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    if problem.e:
        raise NotSupported("gemm_multistage takes a dense A. Use kernel=gemm_sparse.")
    return choose_tiling(problem, facts, params).plan("gemm_multistage", TUNABLES, facts)


def choose_tiling(problem: GemmProblem, facts: DeviceFacts, params: Params) -> Tiling:
    """Takes the deepest pipeline that leaves shared memory for eight warps on an SM."""
    core = choice.choose_tensor_core(problem, facts, params)
    vectorize = choice.choose_vectorize(params, True)
    # Narrow elements that cannot go by cp.async wait in registers, which leaves fewer for sums and for depth.
    gathers = any(not matrix.vectorized and matrix.dtype.bits < 32 for matrix in operands_of(core, vectorize))
    room = choice.SUM_BYTES_PER_WARP // (2 if gathers else 1)
    m, n, splits = choice.choose_tile(core, facts, params, room)
    warp = choice.choose_warp(core, m, n, params, room)
    for vectors, stages in SHALLOW_PIPELINES if gathers else DEEP_PIPELINES + SHALLOW_PIPELINES:
        k = choice.count(params, "tile_k", max(vectors * core.vector_k, core.instruction.k))
        stages = choice.count(params, "stages", stages, least=2)
        tiling = Tiling(core, Shape(m, n, k), Shape(*warp, k), stages, vectorize, splits)
        tiling.check_shapes()
        blocks = 2 if tiling.threads < 256 else 1
        if blocks * (tiling.shared_bytes + RESERVED_SHARED_BYTES) <= facts.shared_bytes_per_sm:
            break
    return tiling
