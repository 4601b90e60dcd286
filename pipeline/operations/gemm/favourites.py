"""Where, on a GPU, the first family that takes a problem is not the fastest. They apply if no tunable is given."""

from pipeline.device.protocol import DeviceFacts
from pipeline.measure.peaks import Workload, peak_flops
from pipeline.operations.gemm.hopper.choice import choose_variant
from pipeline.operations.gemm.hopper.cost import estimate_cycles
from pipeline.operations.gemm.hopper.view import View
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import cost, gemv, multistage
from pipeline.operations.gemm.tiled.cores import mma_shapes, widens
from pipeline.tensor.dtypes import DTYPES

_FEWEST_WIDENED = 12  # rows or columns; fewer leave much of each instruction idle
_DOUBT = 0.25  # of mma.sync's own time: its model was fitted to 16-bit operands, which load more cheaply
_REGISTER_START = 1000  # cycles that the Hopper model misses in such short products


def favourite(problem: GemmProblem, facts: DeviceFacts) -> GemmKernel | None:
    if gemv.pays(problem, facts):
        return gemv.plan(problem, facts, {})
    return multistage.plan(problem, facts, {}) if _widening_pays(problem, facts) else None


def for_awkward_layouts(usual: GemmKernel, problem: GemmProblem, facts: DeviceFacts) -> GemmKernel:
    """mma.sync takes operands that gemm_hopper must repack, or pass through registers. A short product gains more
    by that than it loses by the slower instruction."""
    if usual.name != "gemm_hopper" or problem.e or problem.gated or problem.offsets or not mma_shapes(problem, facts):
        return usual
    view = View.of(problem)
    if view.input_bytes == 2 and (view.a.has_stub_lines or view.b.has_stub_lines):  # mma.sync is slow on those too
        return usual
    variant = choose_variant(view, facts, {})
    if len(usual.launches) == 1 and not variant.view.a.goes_by_registers:
        return usual
    tiling = multistage.choose_tiling(problem, facts, {})
    if not all(matrix.may_go_by_cp_async for matrix in tiling.operands):
        return usual
    by_mma = cost.estimate(tiling, facts) + _DOUBT * cost.work_of(tiling, facts).products
    by_wgmma = estimate_cycles(variant) + _REGISTER_START * variant.view.a.goes_by_registers
    return multistage.plan_tiling(tiling, facts) if by_mma < by_wgmma else usual


def _widening_pays(problem: GemmProblem, facts: DeviceFacts) -> bool:
    """The f64 tensor cores must have the f32 cores' rate. They come much nearer to it, with few instructions."""
    if not widens(problem) or not mma_shapes(problem, facts, may_widen=True):
        return False
    single, double = (peak_flops(facts, Workload(dtype=DTYPES[name])) for name in ("f32", "f64"))
    return double >= single > 0 and min(problem.m, problem.n) >= _FEWEST_WIDENED
