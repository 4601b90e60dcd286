"""gemm_sliced_k: a double-buffered GEMM whose warps share out each tile's k, and a reduction of their partial sums."""

from pipeline.device.launch import Pointer
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, InvalidProblem, NotSupported, suggestion
from pipeline.operations.gemm.kernel import GemmKernel, PartialSum
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import choice
from pipeline.operations.gemm.tiled.cores import Core, Shape, SimtCore, mma_shapes, simt_shapes
from pipeline.operations.gemm.tiled.plan import Tiling, operands_of
from pipeline.subjects.protocol import Params, TensorPlan
from pipeline.tensor.spec import TensorSpec

TUNABLES = (
    "op_class", "tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "warp_k",
    "instruction_m", "instruction_n", "instruction_k", "slices", "vectorize",
)  # fmt: skip

OP_CLASSES = ("simt", "tensor_op")
DEFAULT_SLICES = 2


class _Sliced(Tiling):
    staging_bytes = 0  # its sums leave straight from registers


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    if problem.e:
        raise NotSupported("gemm_sliced_k takes a dense A. Use kernel=gemm_sparse.")
    core = _choose_core(problem, facts, params)
    m, n = choice.given_tile(params, 64, 64) if core.sum_bytes <= 4 else choice.given_tile(params, 32, 32)
    tile_k, warp_k = _choose_depths(core, params)
    vectorize = choice.flag(params, "vectorize", not choice.is_small(problem))
    tiling = _Sliced(
        core,
        operands_of(core, vectorize),
        tile=Shape(m, n, tile_k),
        warp=Shape(*choice.choose_warp(core, m, n, params), warp_k),
        stages=2,
        vectorize=vectorize,
    )
    tiling.check(facts)

    names = [f"workspace_partial_{index}" for index in range(tiling.slices)]
    specs = (
        TensorSpec.create(name, problem.accumulator, (problem.m, problem.n), batch=problem.batch) for name in names
    )
    return GemmKernel(
        "gemm_sliced_k",
        tiling.launches_through([Pointer(name) for name in names]),
        tiling.params(TUNABLES),
        workspace=tuple(TensorPlan(spec, "workspace", is_stored=True) for spec in specs),
        math=core.math,
        partials=tuple(PartialSum(name, tile_k, index * warp_k, warp_k) for index, name in enumerate(names)),
    )


def _choose_core(problem: GemmProblem, facts: DeviceFacts, params: Params) -> Core:
    scalar = params.get("instruction_m") == 1 or params.get("instruction_n") == 1
    op_class = params.get("op_class", "tensor_op" if mma_shapes(problem, facts) and not scalar else "simt")
    if op_class not in OP_CLASSES:
        raise ConfigError(f"kernel.params.op_class: there is no {op_class}. {suggestion(str(op_class), OP_CLASSES)}")
    if op_class == "tensor_op":
        return choice.choose_tensor_core(problem, facts, params)
    return SimtCore(problem, choice.choose_instruction(simt_shapes(problem), params))


def _choose_depths(core: Core, params: Params) -> tuple[int, int]:
    """The tile's k and the warp's. Any two of them and `slices` decide the third."""
    slices = choice.count(params, "slices", DEFAULT_SLICES)
    usual_k = max(core.instruction.k, 2 * core.vector_k)
    if "tile_k" not in params:
        warp_k = choice.count(params, "warp_k", usual_k)
        return slices * warp_k, warp_k
    tile_k = choice.count(params, "tile_k", 1)
    if "slices" not in params and tile_k % (slices * core.warp_grain.k):
        slices = 1
    warp_k = choice.count(params, "warp_k", max(1, tile_k // slices))
    if "slices" in params and slices * warp_k != tile_k:
        raise InvalidProblem(f"tile_k must be slices times warp_k: {tile_k} is not {slices} times {warp_k}.")
    return tile_k, warp_k
