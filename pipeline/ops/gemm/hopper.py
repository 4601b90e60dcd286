"""The TMA + wgmma GEMM for Hopper."""

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.ops.gemm.problem import GemmProblem
from pipeline.ops.kernel import KernelPlan, Params

TUNABLES = ("tile_m", "tile_n", "stages", "cluster_m", "cluster_n", "schedule", "split_k", "swap", "group")


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> KernelPlan:
    raise NotSupported("gemm_hopper needs a GPU of compute capability 9.0. Use kernel=gemm.")
