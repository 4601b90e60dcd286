"""gemm_multistage: cp.async, ldmatrix and mma.sync, for Ampere and every later GPU."""

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import choice, search
from pipeline.operations.gemm.tiled.plan import Tiling, operands_of
from pipeline.subjects.protocol import Params

TUNABLES = (*choice.TUNABLES, "instruction_m", "instruction_k")


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    if problem.e:
        raise NotSupported("gemm_multistage takes a dense A. Use kernel=gemm_sparse.")
    return plan_tiling(choose_tiling(problem, facts, params), facts)


def plan_tiling(tiling: Tiling, facts: DeviceFacts) -> GemmKernel:
    return tiling.plan("gemm_multistage", TUNABLES, facts)


def choose_tiling(problem: GemmProblem, facts: DeviceFacts, params: Params) -> Tiling:
    core = choice.choose_tensor_core(problem, facts, params, may_widen=True)
    return search.fastest_tiling([core], operands_of(core, choice.flag(params, "vectorize", True)), facts, params)
