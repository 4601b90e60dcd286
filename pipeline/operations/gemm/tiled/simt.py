"""gemm_simt: every type and layout, on every device, with no tensor cores."""

from dataclasses import replace

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import choice, search
from pipeline.operations.gemm.tiled.cores import SimtCore, simt_shapes
from pipeline.operations.gemm.tiled.operands import Matrix
from pipeline.operations.gemm.tiled.plan import Tiling, operands_of
from pipeline.subjects.protocol import Params

TUNABLES = (*choice.TUNABLES, "transpose")


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    return choose_tiling(problem, facts, params).plan("gemm_simt", TUNABLES, facts)


def choose_tiling(problem: GemmProblem, facts: DeviceFacts, params: Params) -> Tiling:
    is_generic = choice.is_small(problem) and not facts.is_gpu
    vectorize, transposes = choice.flag(params, "vectorize", not is_generic), choice.flag(params, "transpose", True)
    core = SimtCore(problem, simt_shapes(problem)[0], keeps_lines=not transposes)
    operands = operands_of(core, vectorize)
    if is_generic:
        return choice.small_tiling(core, operands, facts, params)
    is_open = not params.keys() & {"transpose", *choice.SHAPE_TUNABLES}
    return search.fastest_tiling(rival_cores(core, operands, facts) if is_open else [core], operands, facts, params)


def rival_cores(core: SimtCore, operands: tuple[Matrix, Matrix], facts: DeviceFacts) -> list[SimtCore]:
    """One that transposes, and one that keeps lines if cp.async has any to bring."""
    transposing, lined = (replace(core, keeps_lines=each) for each in (False, True))
    has_lines = facts.capability >= (8, 0) and any(map(lined.is_in_lines, operands))
    return [transposing, lined] if has_lines else [transposing]
