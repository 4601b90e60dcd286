"""A 2:4 sparse A by mma.sp: the multistage kernel, with the metadata as a third operand."""

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import choice, multistage
from pipeline.subjects.protocol import Params

TUNABLES = choice.TUNABLES


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    if not problem.e:
        raise NotSupported("The sparse kernel needs the metadata tensor E.")
    return multistage.choose_tiling(problem, facts, params).plan("gemm_sparse_mma", TUNABLES, facts)
