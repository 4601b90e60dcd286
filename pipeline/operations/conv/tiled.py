"""conv2d_tiled: every type and option on every device, by mma.sync where there is an instruction for the types."""

from dataclasses import replace

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, suggestion
from pipeline.operations.conv.implicit import implicit_operands, known_sizes
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.tiled import choice, search
from pipeline.operations.gemm.tiled.cores import Core, SimtCore, mma_shapes, simt_shapes
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Params

TUNABLES = ("op_class", *choice.TUNABLES)

_SOURCE = KERNELS / "conv" / "tiled.cu"


def plan(problem: ConvProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    core, is_small = _core(problem, facts, params), choice.is_small(problem.gemm)
    vectorize = choice.flag(params, "vectorize", not is_small)
    a, b = (core.operand(each) if vectorize else each for each in implicit_operands(problem))
    if is_small:
        tiling = choice.small_tiling(core, (a, b), facts, params)
    else:
        tiling = search.fastest_tiling([core], (a, b), facts, params)
    kernel = tiling.plan("conv2d_tiled", TUNABLES, facts)
    product, *rest = kernel.launches
    build = replace(product.build, source=_SOURCE, defines=known_sizes(problem))
    return replace(kernel, launches=(replace(product, build=build), *rest))


def _core(problem: ConvProblem, facts: DeviceFacts, params: Params) -> Core:
    gemm = problem.gemm
    asked = params.get("op_class", "tensor_op" if mma_shapes(gemm, facts) else "simt")
    if asked not in (classes := ("simt", "tensor_op")):
        raise ConfigError(f"kernel.params.op_class: there is no {asked}. {suggestion(str(asked), classes)}")
    return SimtCore(gemm, simt_shapes(gemm)[0]) if asked == "simt" else choice.choose_tensor_core(gemm, facts, {})
