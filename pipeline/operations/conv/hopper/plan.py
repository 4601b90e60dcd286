"""conv2d_hopper: TMA and wgmma, for one group in bf16, f16 or tf32."""

from contextlib import suppress
from dataclasses import replace

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, NotSupported
from pipeline.operations.conv.hopper import fold, implicit
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.conv.repack import Copies
from pipeline.operations.gemm.hopper import plan as gemm
from pipeline.operations.gemm.hopper.tunables import TUNABLES as GEMM_TUNABLES
from pipeline.operations.gemm.hopper.tunables import check_tunables
from pipeline.operations.gemm.hopper.view import View
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.subjects.protocol import Params

TUNABLES = (*GEMM_TUNABLES, "fold")

_NAME = "conv2d_hopper"
_INPUTS = ("bf16", "f16", "tf32")


def suits(problem: ConvProblem, facts: DeviceFacts) -> bool:
    with suppress(NotSupported):
        return bool(plan(problem, facts, {}))
    return False


def plan(problem: ConvProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    if not facts.has_wgmma:
        raise NotSupported(f"{_NAME} needs compute capability 9.0, for wgmma.")
    if problem.groups > 1 or any(spec.dtype.name not in _INPUTS for spec in problem.inputs):
        raise NotSupported(f"{_NAME} takes one group, and inputs of {' or '.join(_INPUTS)}.")
    tunables = dict(params)
    if (folds := tunables.pop("fold", fold.pays(problem))) not in (False, True):
        raise ConfigError(f"kernel.params.fold: {folds!r} is neither true nor false.")
    check_tunables(tunables)
    copies = Copies(problem.output.name)
    try:
        View.of(problem.gemm)  # which checks the other types
        problem = fold.folded(problem, copies) if folds else problem
        kernel = (
            gemm.plan(problem.gemm, facts, tunables) if _is_gemm(problem) else implicit.plan(problem, facts, tunables)
        )
    except NotSupported as refusal:
        raise NotSupported(str(refusal).replace("gemm_hopper", _NAME)) from None
    return copies.around(replace(kernel, name=_NAME, params={**kernel.params, "fold": bool(folds)}))


def _is_gemm(problem: ConvProblem) -> bool:
    is_pointwise = problem.taps == 1 and problem.stride == (1, 1) and problem.pad == (0, 0)
    same_pixels = problem.x.extent[:3] == problem.y.extent[:3]
    return is_pointwise and same_pixels and all(spec.is_contiguous for spec in problem.inputs)
