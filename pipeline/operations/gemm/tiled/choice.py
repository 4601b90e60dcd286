"""Reading the tiled kernels' tunables, and the shapes that follow from those that were given."""

from collections.abc import Sequence

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, InvalidProblem, NotSupported
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled.cores import Core, Shape, TensorCore, mma_shapes
from pipeline.operations.gemm.tiled.operands import Matrix
from pipeline.operations.gemm.tiled.plan import Tiling, sets_of_sums
from pipeline.subjects.protocol import Params

SHAPE_TUNABLES = ("tile_m", "tile_n", "tile_k", "warp_m", "warp_n", "k_warps")
TUNABLES = (*SHAPE_TUNABLES, "stages", "split_k", "vectorize")
SMALL_PRODUCT = 256**3  # below this many multiplications, a build of its own takes longer than the host's run

_LARGEST_COUNT = 1 << 16
SUM_BYTES_PER_WARP = 32 * 128 * 4  # 128 registers a thread leave room for two sets of fragments


def count(params: Params, name: str, default: int, least: int = 1) -> int:
    value = params.get(name, default)
    if isinstance(value, bool) or not isinstance(value, int):
        raise ConfigError(f"kernel.params.{name}: {value!r} is not a whole number.")
    if value < least:
        raise InvalidProblem(f"kernel.params.{name}: {value} is too small. Use {least} or more.")
    if value > _LARGEST_COUNT:
        raise NotSupported(f"kernel.params.{name}: {value} is more than any device takes. Use a smaller value.")
    return value


def flag(params: Params, name: str, default: bool) -> bool:
    value = params.get(name, default)
    if not isinstance(value, bool):
        raise ConfigError(f"kernel.params.{name}: {value!r} is neither true nor false.")
    return value


def is_small(problem: GemmProblem) -> bool:
    return problem.batch * problem.m * problem.n * problem.k < SMALL_PRODUCT


def choose_instruction(shapes: Sequence[Shape], params: Params) -> Shape:
    given = {axis: count(params, name, 1) for axis in "mnk" if (name := f"instruction_{axis}") in params}
    for shape in shapes:
        if all(getattr(shape, axis) == size for axis, size in given.items()):
            return shape
    asked = ", ".join(f"{axis} = {size}" for axis, size in given.items())
    raise NotSupported(f"No instruction for these types has {asked}. Choose from: {', '.join(map(str, shapes))}.")


def choose_tensor_core(problem: GemmProblem, facts: DeviceFacts, params: Params, may_widen: bool = False) -> TensorCore:
    if not (shapes := mma_shapes(problem, facts, may_widen)):
        raise NotSupported(
            f"{facts.arch} has no {'mma.sp' if problem.e else 'mma.sync'} instruction here for {problem.a.dtype.name} "
            f"times {problem.b.dtype.name} summed in {problem.accumulator.name}."
        )
    return TensorCore(problem, choose_instruction(shapes, params))


def small_tiling(core: Core, operands: tuple[Matrix, Matrix], facts: DeviceFacts, params: Params) -> Tiling:
    """The same for every small problem, so that they share a build."""
    m, n = given_tile(params, 32, 32)
    tile, warp = shapes_of(core, m, n, 4, params)
    stages = count(params, "stages", 3 if facts.capability >= (8, 0) else 2, least=2)
    return Tiling(core, operands, tile, warp, stages, flag(params, "vectorize", False), count(params, "split_k", 1))


def shapes_of(core: Core, m: int, n: int, usual_depth: int, params: Params) -> tuple[Shape, Shape]:
    slices = count(params, "k_warps", 1)
    k = count(params, "tile_k", slices * max(usual_depth * core.vector_k, core.instruction.k))
    if k % slices:
        raise InvalidProblem(f"kernel.params.k_warps: {slices} must divide tile_k, which is {k}.")
    return Shape(m, n, k), Shape(*choose_warp(core, m, n, params), k // slices)


def given_tile(params: Params, m: int, n: int) -> tuple[int, int]:
    """The default grows to hold whole warps of the size that was asked for."""
    warp_m, warp_n = count(params, "warp_m", 1), count(params, "warp_n", 1)
    return count(params, "tile_m", -(-m // warp_m) * warp_m), count(params, "tile_n", -(-n // warp_n) * warp_n)


def choose_warp(core: Core, tile_m: int, tile_n: int, params: Params) -> tuple[int, int]:
    """Halves the longer side until the sums fit in registers and each of an SM's four schedulers has a warp."""
    room = SUM_BYTES_PER_WARP // sets_of_sums(core.problem)
    warp = {"m": count(params, "warp_m", tile_m), "n": count(params, "warp_n", tile_n)}
    while (area := warp["m"] * warp["n"]) * core.sum_bytes > room or 4 * area > tile_m * tile_n:
        free = [x for x in warp if f"warp_{x}" not in params and warp[x] % (2 * getattr(core.warp_grain, x)) == 0]
        if not free:
            break
        warp[max(free, key=warp.__getitem__)] //= 2
    return warp["m"], warp["n"]
