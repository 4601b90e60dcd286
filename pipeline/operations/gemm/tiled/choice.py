"""Reading the tiled kernels' tunables, and choosing by rule those that were not given."""

from collections.abc import Sequence

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, InvalidProblem, NotSupported
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled.cores import Core, Shape, TensorCore, mma_shapes
from pipeline.operations.gemm.tiled.plan import sets_of_sums, tile_count
from pipeline.subjects.protocol import Params

TILES = ((128, 256), (128, 128), (64, 128), (128, 64), (64, 64), (32, 128), (128, 32), (16, 128), (32, 32))
SUM_BYTES_PER_WARP = 32 * 128 * 4  # 128 registers a thread leave room for two sets of fragments
SMALL_PRODUCT = 256**3  # below this many multiplications, a build of its own costs more than it saves

LONE_WARP_COST = 1.25  # a scheduler with one warp has nothing to run while it waits
LAUNCH_CLOCKS = 6000
BYTES_PER_CLOCK = 16  # of each SM, to and from the L2


def count(params: Params, name: str, default: int, least: int = 1) -> int:
    value = params.get(name, default)
    if isinstance(value, bool) or not isinstance(value, int):
        raise ConfigError(f"kernel.params.{name}: {value!r} is not a whole number.")
    if value < least:
        raise InvalidProblem(f"kernel.params.{name}: {value} is too small. Use {least} or more.")
    return value


def choose_vectorize(params: Params, default: bool) -> bool:
    value = params.get("vectorize", default)
    if not isinstance(value, bool):
        raise ConfigError(f"kernel.params.vectorize: {value!r} is neither true nor false.")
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


def choose_tensor_core(problem: GemmProblem, facts: DeviceFacts, params: Params) -> TensorCore:
    if not (shapes := mma_shapes(problem, facts)):
        raise NotSupported(
            f"{facts.arch} has no {'mma.sp' if problem.e else 'mma.sync'} instruction here for {problem.a.dtype.name} "
            f"times {problem.b.dtype.name} summed in {problem.accumulator.name}."
        )
    return TensorCore(problem, choose_instruction(shapes, params))


def choose_tile(core: Core, facts: DeviceFacts, params: Params, room: int = SUM_BYTES_PER_WARP) -> tuple[int, int, int]:
    """The tile's m and n, and the splits of k, with which the busiest SM finishes first. A tile has
    at most eight warps, each with `room` bytes for its sums."""
    room //= sets_of_sums(core.problem)
    fitting = (tile for tile in TILES if tile[0] * tile[1] * core.sum_bytes <= 8 * room)
    candidates = [
        (m, n, count(params, "split_k", splits))
        for m, n in dict.fromkeys(given_tile(params, *tile) for tile in fitting)
        for splits in (1, *_useful_splits(core, facts, m, n))
    ]
    return min(candidates, key=lambda candidate: _clocks(core, facts, *candidate))


def _useful_splits(core: Core, facts: DeviceFacts, m: int, n: int) -> list[int]:
    """Those that fill one or two waves, and leave each block a pipeline's worth of k."""
    tiles, most = max(1, tile_count(core.problem, m, n)), core.problem.k // (16 * core.vector_k)
    return [splits for waves in (1, 2) if (splits := min(waves * facts.sm_count // tiles, most)) > 1]


def _clocks(core: Core, facts: DeviceFacts, m: int, n: int, splits: int) -> float:
    problem = core.problem
    waves = -(-tile_count(problem, m, n) * splits // facts.sm_count)
    multiplying = waves * (m * n + core.edge_cost * (m + n)) * problem.k / splits / core.products_per_clock
    if waves == 1 and m * n * core.sum_bytes <= 4 * SUM_BYTES_PER_WARP:
        multiplying *= LONE_WARP_COST
    partial_bytes = 2 * splits * problem.d.size * core.sum_bytes
    return multiplying + (splits > 1) * (LAUNCH_CLOCKS + partial_bytes / (BYTES_PER_CLOCK * facts.sm_count))


def given_tile(params: Params, m: int, n: int) -> tuple[int, int]:
    """The default grows to hold whole warps of the size that was asked for."""
    warp_m, warp_n = count(params, "warp_m", 1), count(params, "warp_n", 1)
    return count(params, "tile_m", -(-m // warp_m) * warp_m), count(params, "tile_n", -(-n // warp_n) * warp_n)


def choose_warp(
    core: Core, tile_m: int, tile_n: int, params: Params, room: int = SUM_BYTES_PER_WARP
) -> tuple[int, int]:
    """Halves the longer side until the sums fit in registers and each of an SM's four schedulers has a warp."""
    room //= sets_of_sums(core.problem)
    warp = {"m": count(params, "warp_m", tile_m), "n": count(params, "warp_n", tile_n)}
    while (area := warp["m"] * warp["n"]) * core.sum_bytes > room or 4 * area > tile_m * tile_n:
        free = [x for x in warp if f"warp_{x}" not in params and warp[x] % (2 * getattr(core.warp_grain, x)) == 0]
        if not free:
            break
        warp[max(free, key=warp.__getitem__)] //= 2
    return warp["m"], warp["n"]
