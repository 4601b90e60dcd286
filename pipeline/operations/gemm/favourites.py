"""Where, on a GPU, the first family that takes a problem is not the fastest. They apply if no tunable is given."""

from pipeline.device.protocol import DeviceFacts
from pipeline.measure.peaks import Workload, peak_flops
from pipeline.operations.gemm.hopper.choice import choose_variant
from pipeline.operations.gemm.hopper.cost import COSTS as HOPPER_COSTS
from pipeline.operations.gemm.hopper.cost import cycles as hopper_cycles
from pipeline.operations.gemm.hopper.view import View
from pipeline.operations.gemm.hopper.work import work_of
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import cost, gemv, multistage
from pipeline.operations.gemm.tiled.cores import mma_shapes, widens
from pipeline.tensor.dtypes import DTYPES

_FEWEST_WIDENED = 12  # rows or columns; fewer leave much of each instruction idle
_DOUBT = 0.25  # of mma.sync's own time: its model was fitted to 16-bit operands, which load more cheaply


def favourite(problem: GemmProblem, facts: DeviceFacts) -> GemmKernel | None:
    if gemv.pays(problem, facts):
        return gemv.plan(problem, facts, {})
    return multistage.plan(problem, facts, {}) if _widening_pays(problem, facts) else None


def sparing_a_copy(usual: GemmKernel, problem: GemmProblem, facts: DeviceFacts) -> GemmKernel:
    """mma.sync takes layouts that gemm_hopper must repack, and a short product cannot repay that launch."""
    copies = usual.name == "gemm_hopper" and len(usual.launches) > 1
    if not copies or problem.e or problem.gated or problem.offsets or not mma_shapes(problem, facts):
        return usual
    tiling = multistage.choose_tiling(problem, facts, {})
    if not all(matrix.may_go_by_cp_async for matrix in tiling.operands):
        return usual
    with_copy = hopper_cycles(work_of(choose_variant(View.of(problem), facts, {})), HOPPER_COSTS)
    without = cost.estimate(tiling, facts) + _DOUBT * cost.work_of(tiling, facts).products
    return multistage.plan_tiling(tiling, facts) if without < with_copy else usual


def _widening_pays(problem: GemmProblem, facts: DeviceFacts) -> bool:
    """The f64 tensor cores must have the f32 cores' rate. They come much nearer to it, with few instructions."""
    if not widens(problem) or not mma_shapes(problem, facts, may_widen=True):
        return False
    single, double = (peak_flops(facts, Workload(dtype=DTYPES[name])) for name in ("f32", "f64"))
    return double >= single > 0 and min(problem.m, problem.n) >= _FEWEST_WIDENED
