"""conv2d_tiled: every type and option on every device, by mma.sync where there is an instruction for the types."""

from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, suggestion
from pipeline.operations.conv.implicit import implicit_operands, known_sizes
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.tiled import choice
from pipeline.operations.gemm.tiled.cores import Core, Shape, SimtCore, mma_shapes, simt_shapes
from pipeline.operations.gemm.tiled.operands import Matrix
from pipeline.operations.gemm.tiled.plan import Tiling
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Params

TUNABLES = ("op_class", "tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "stages", "split_k", "vectorize")

_SOURCE = KERNELS / "conv" / "tiled.cu"
_SMALL_TILE = 32


@dataclass(frozen=True, kw_only=True)
class _Tiling(Tiling):
    inputs: tuple[Matrix, Matrix]

    @cached_property
    def operands(self) -> tuple[Matrix, Matrix]:
        return self.inputs


def plan(problem: ConvProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    core, is_small = _core(problem, facts, params), choice.is_small(problem.gemm)
    vectorize = choice.choose_vectorize(params, not is_small)
    a, b = (core.operand(each) if vectorize else each for each in implicit_operands(problem))
    # Elements that are gathered one by one wait in registers, which leaves fewer for sums.
    room = choice.SUM_BYTES_PER_WARP // (1 if a.vectorized and b.vectorized else 2)
    if is_small:
        m, n, splits = *choice.given_tile(params, _SMALL_TILE, _SMALL_TILE), choice.count(params, "split_k", 1)
    else:
        m, n, splits = choice.choose_tile(core, facts, params, room)
    k = choice.count(params, "tile_k", max(4 * core.vector_k, core.instruction.k))
    warp = Shape(*choice.choose_warp(core, m, n, params, room), k)
    stages = choice.count(params, "stages", 3 if facts.capability >= (8, 0) else 2, least=2)
    tiling = _Tiling(core, Shape(m, n, k), warp, stages, vectorize, splits, inputs=(a, b))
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
