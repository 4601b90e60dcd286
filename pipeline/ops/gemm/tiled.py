"""What gemm_simt, gemm_sliced_k and gemm_multistage share: one main loop, its shapes, and the rules they must keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pipeline.device.launch import Argument, Launch, Scalar, Struct
from pipeline.device.program import Build
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, InvalidProblem, NotSupported
from pipeline.ops.gemm.problem import GemmProblem
from pipeline.ops.gemm.tiled_cores import Core, Shape, TensorCore, mma_shapes
from pipeline.ops.gemm.tiled_operands import Matrix, epilogue, template
from pipeline.ops.kernel import KernelPlan, Params
from pipeline.resources import KERNELS

SOURCES = KERNELS / "gemm" / "tiled"
LARGEST_EXTENT = 2**31 - 2**20  # coordinates are 32-bit, and run a few tiles past the edge
LARGEST_GRID = 2**31 - 1
REGISTERS_PER_SM = 65536
SUM_BYTES_PER_WARP = 32 * 128 * 4  # 128 registers a thread leave room for two sets of fragments
SMALL_PRODUCT = 256**3  # below this many multiplications, a build of its own costs more than it saves

# Threadblock tiles, and roughly the share of the peak that each one's reuse of operands allows.
TILES = {(128, 256): 1.0, (128, 128): 0.97, (64, 128): 0.85, (128, 64): 0.85, (64, 64): 0.7, (32, 32): 0.35}


@dataclass(frozen=True)
class Tiling:
    core: Core
    tile: Shape
    warp: Shape
    stages: int
    vectorize: bool

    @property
    def slices(self) -> int:
        return self.tile.k // self.warp.k

    @property
    def threads(self) -> int:
        return 32 * (self.tile.m // self.warp.m) * (self.tile.n // self.warp.n) * self.slices

    @property
    def sum_registers(self) -> int:
        return self.warp.m * self.warp.n * self.core.sum_bytes // (32 * 4)

    @property
    def blocks(self) -> int:
        return _tile_count(self.core.problem, self.tile.m, self.tile.n)

    @cached_property
    def operands(self) -> tuple[Matrix, Matrix]:
        a, b = Matrix.of(self.core.problem.a), Matrix.of(self.core.problem.b).transposed()
        return (self.core.operand(a), self.core.operand(b)) if self.vectorize else (a, b)

    @property
    def shared_bytes(self) -> int:
        a, b = self.operands
        return self.stages * self.core.stage_bytes(a.major, b.major, self.tile)

    def params(self, names: Sequence[str]) -> Params:
        values = {"stages": self.stages, "slices": self.slices, "vectorize": self.vectorize, "op_class": self.core.math}
        for prefix, shape in (("tile", self.tile), ("warp", self.warp), ("instruction", self.core.instruction)):
            values |= {f"{prefix}_{axis}": size for axis, size in shape._asdict().items()}
        return {name: values[name] for name in names}

    def check_shapes(self) -> None:
        tile, warp, grain = self.tile, self.warp, self.core.warp_grain
        for axis, whole, part, step in zip("mnk", tile, warp, grain, strict=True):
            if whole % part:
                raise InvalidProblem(f"The tile's {axis} must be a multiple of the warp's: {tile} is not, of {warp}.")
            if part % step:
                raise InvalidProblem(
                    f"The warp's {axis} must be a multiple of {step} with the {self.core.instruction} instruction: "
                    f"the warp is {warp}, in a {tile} tile."
                )
        if tile.k % self.core.vector_k:
            raise InvalidProblem(
                f"tile_k must be a multiple of {self.core.vector_k}, one 16-byte vector: it is {tile.k}."
            )

    def check(self, facts: DeviceFacts) -> None:
        self.check_shapes()
        problem = self.core.problem
        if problem.operator != "multiply" and {problem.a.dtype.name, problem.b.dtype.name} != {"b1"}:
            raise InvalidProblem(f"problem.operator: {problem.operator} needs A and B of type b1.")
        if max(problem.m, problem.n, problem.k) > LARGEST_EXTENT or self.blocks > LARGEST_GRID:
            raise NotSupported(f"m, n and k may be at most {LARGEST_EXTENT}, in at most {LARGEST_GRID} tiles.")
        if self.threads > facts.max_threads_per_block:
            raise NotSupported(
                f"A {self.tile} tile of {self.warp} warps needs {self.threads} threads, and a block may have "
                f"{facts.max_threads_per_block}. Use larger warps or a smaller tile."
            )
        if self.sum_registers >= (registers := min(255, REGISTERS_PER_SM // self.threads)):
            raise NotSupported(
                f"A {self.warp} warp's sums need {self.sum_registers} registers a thread, and each of "
                f"{self.threads} threads has {registers} in all. Use smaller warps or a smaller tile."
            )
        if self.shared_bytes > facts.shared_bytes_per_block:
            raise NotSupported(
                f"{self.stages} stages of a {self.tile} tile need {self.shared_bytes} bytes of shared memory, and a "
                f"block may have {facts.shared_bytes_per_block}. Use a smaller tile."
            )

    def mainloop(self) -> tuple[str, Struct]:
        """The C++ type, and its operands."""
        problem, (a, b) = self.core.problem, self.operands
        e = Matrix.of(problem.e) if problem.e else None
        shapes = template("Shape", *self.tile), template("Shape", *self.warp)
        warp = self.core.cuda(a.cuda, b.cuda, e.cuda if e else "kb::tiled::Dense", *shapes)
        operands = Struct((extents(problem), a.argument, b.argument, e.argument if e else Scalar(0, "u8")))
        return template("Mainloop", warp, self.stages, self.shared_bytes), operands

    def launch(self, build: Build, *args: Argument) -> Launch:
        return Launch(build, (self.blocks, 1, 1), (self.threads, 1, 1), args, self.shared_bytes)


def plan_tiled(name: str, tunables: Sequence[str], tiling: Tiling, facts: DeviceFacts) -> KernelPlan:
    """One launch, in which every warp takes all of k."""
    tiling.check(facts)
    loop, operands = tiling.mainloop()
    output, output_argument = epilogue(tiling.core.problem, tiling.core.output_run if tiling.vectorize else None)
    build = Build(SOURCES / "gemm.cu", template("gemm", loop, output))
    launch = tiling.launch(build, operands, output_argument)
    return KernelPlan(name, (launch,), tiling.params(tunables), math=tiling.core.math)


def extents(problem: GemmProblem) -> Struct:
    return Struct(tuple(Scalar(size, "s32") for size in (problem.m, problem.n, problem.k)))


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


def choose_tile(core: Core, facts: DeviceFacts, params: Params) -> tuple[int, int]:
    """The tile whose busiest SM finishes first. It has at most eight warps."""

    def time(tile: tuple[int, int]) -> float:
        return -(-_tile_count(core.problem, *tile) // facts.sm_count) * tile[0] * tile[1] / TILES[tile]

    m, n = min((tile for tile in TILES if tile[0] * tile[1] * core.sum_bytes <= 8 * SUM_BYTES_PER_WARP), key=time)
    return given_tile(params, m, n)


def given_tile(params: Params, m: int, n: int) -> tuple[int, int]:
    """The default grows to hold whole warps of the size that was asked for."""
    warp_m, warp_n = count(params, "warp_m", 1), count(params, "warp_n", 1)
    return count(params, "tile_m", -(-m // warp_m) * warp_m), count(params, "tile_n", -(-n // warp_n) * warp_n)


def choose_warp(core: Core, tile_m: int, tile_n: int, params: Params) -> tuple[int, int]:
    """Halves the longer side until the sums fit in registers and each of an SM's four schedulers has a warp."""
    warp = {"m": count(params, "warp_m", tile_m), "n": count(params, "warp_n", tile_n)}
    while (area := warp["m"] * warp["n"]) * core.sum_bytes > SUM_BYTES_PER_WARP or 4 * area > tile_m * tile_n:
        free = [x for x in warp if f"warp_{x}" not in params and warp[x] % (2 * getattr(core.warp_grain, x)) == 0]
        if not free:
            break
        warp[max(free, key=warp.__getitem__)] //= 2
    return warp["m"], warp["n"]


def _tile_count(problem: GemmProblem, tile_m: int, tile_n: int) -> int:
    return problem.batch * -(-problem.m // tile_m) * -(-problem.n // tile_n)
