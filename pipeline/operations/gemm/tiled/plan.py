"""What gemm_simt, gemm_sliced_k and gemm_multistage share: one main loop, its shapes, and the rules they must keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.compiler.program import Build
from pipeline.device.launch import MAX_GRID, Argument, Launch, Pointer, PointerArray, Scalar, Struct
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import InvalidProblem, NotSupported
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import SCALE_BLOCK, GemmProblem
from pipeline.operations.gemm.tiled.cores import Core, Shape
from pipeline.operations.gemm.tiled.operands import (
    ABSENT,
    Matrix,
    apart,
    epilogue,
    grouping,
    spread,
    starts_anywhere,
    template,
)
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Params, TensorPlan
from pipeline.tensor.spec import TensorSpec

SOURCES = KERNELS / "gemm" / "tiled"
LARGEST_EXTENT = 2**31 - 2**20  # coordinates are 32-bit, and run a few tiles past the edge
REGISTERS_PER_SM = 65536
MOST_SPLITS = 1024
REDUCTION_THREADS = 256


@dataclass(frozen=True)
class Tiling:
    core: Core
    tile: Shape
    warp: Shape
    stages: int
    vectorize: bool
    splits: int = 1  # blocks that share each tile's k

    @property
    def slices(self) -> int:
        return self.tile.k // self.warp.k

    @property
    def threads(self) -> int:
        return 32 * (self.tile.m // self.warp.m) * (self.tile.n // self.warp.n) * self.slices

    @property
    def sum_registers(self) -> int:
        return self.warp.m * self.warp.n * self.core.sum_bytes * sets_of_sums(self.core.problem) // (32 * 4)

    @property
    def blocks(self) -> int:
        return tile_count(self.core.problem, self.tile.m, self.tile.n)

    @cached_property
    def operands(self) -> tuple[Matrix, Matrix]:
        return operands_of(self.core, self.vectorize)

    @property
    def shared_bytes(self) -> int:
        a, b = self.operands
        return self.stages * self.core.stage_bytes(a.major, b.major, self.tile)

    def params(self, names: Sequence[str]) -> Params:
        values: dict[str, int | str] = {"stages": self.stages, "slices": self.slices, "split_k": self.splits}
        values |= {"vectorize": self.vectorize, "op_class": self.core.math}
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

    def check(self, facts: DeviceFacts) -> None:
        self.check_shapes()
        problem = self.core.problem
        if problem.operator != "multiply" and {problem.a.dtype.name, problem.b.dtype.name} != {"b1"}:
            raise InvalidProblem(f"problem.operator: {problem.operator} needs A and B of type b1.")
        if max(problem.m, problem.n, problem.k) > LARGEST_EXTENT or self.blocks > MAX_GRID[0]:
            raise NotSupported(f"m, n and k may be at most {LARGEST_EXTENT}, in at most {MAX_GRID[0]} tiles.")
        if problem.is_block_scaled and (SCALE_BLOCK % self.tile.k or problem.accumulator.name != "f32"):
            raise NotSupported(f"Block scales need sums in f32, and a tile_k that divides {SCALE_BLOCK}.")
        if self.splits > MOST_SPLITS:
            raise NotSupported(f"kernel.params.split_k: {self.splits} is too many. Use {MOST_SPLITS} at most.")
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

    def plan(self, name: str, tunables: Sequence[str], facts: DeviceFacts) -> GemmKernel:
        """For a tiling in which every warp takes all of its tile's k."""
        self.check(facts)
        problem, params = self.core.problem, self.params(tunables)
        if self.splits == 1 and not problem.gated:
            loop, operands = self._mainloop()
            output, output_argument = epilogue(problem, self.core.output_run if self.vectorize else None)
            launch = self._launch(Build(SOURCES / "gemm.cu", template("gemm", loop, output)), operands, output_argument)
            return GemmKernel(name, (launch,), params, math=self.core.math)
        size = problem.batch * problem.m * problem.n
        spec = TensorSpec.create("workspace_partials", problem.accumulator, (self.splits, size))
        launches = self.launches_through([Pointer(spec.name, split * size) for split in range(self.splits)], facts)
        return GemmKernel(name, launches, params, (TensorPlan(spec, "workspace"),), self.core.math)

    def launches_through(self, partials: Sequence[Pointer], facts: DeviceFacts) -> tuple[Launch, Launch]:
        """One that writes a partial sum for each share of k, and one that adds them."""
        loop, operands = self._mainloop()
        build = Build(SOURCES / "partial_sums.cu", template("multiply_shares", loop))
        adding = replace(reduction(self.core.problem, partials), overlap=facts.capability >= (9, 0))
        return self._launch(build, operands, PointerArray(tuple(partials))), adding

    def _mainloop(self) -> tuple[str, Struct]:
        """The C++ type, and its operands."""
        problem, (a, b) = self.core.problem, self.operands
        e = Matrix.of(problem.e) if problem.e else None
        shapes = template("Shape", *self.tile), template("Shape", *self.warp)
        metadata, metadata_argument = (e.cuda, e.argument) if e else ABSENT
        warp = self.core.cuda(a.cuda, b.cuda, metadata, *shapes)
        early = problem if problem.is_block_scaled else problem.unscaled()
        types, values = apart(spread(early.a_scale), spread(early.b_scale), grouping(problem))
        operands = Struct((extents(problem), a.argument, b.argument, metadata_argument, *values))
        return template("Mainloop", warp, self.stages, self.shared_bytes, *types), operands

    def _launch(self, build: Build, *args: Argument) -> Launch:
        return Launch(build, (self.blocks, self.splits, 1), (self.threads, 1, 1), args, self.shared_bytes)


def reduction(problem: GemmProblem, partials: Sequence[Pointer]) -> Launch:
    """Adds the partial sums, and makes D of them."""
    output, output_argument = epilogue(problem, run=None)
    groups, groups_argument = grouping(problem)
    shares = PointerArray(tuple(partials)), Scalar(len(partials))
    return Launch(
        Build(SOURCES / "partial_sums.cu", template("add_shares", problem.accumulator.cuda, output, groups)),
        grid=(-(-problem.d.size // REDUCTION_THREADS), 1, 1),
        block=(REDUCTION_THREADS, 1, 1),
        args=(*shares, extents(problem), Scalar(problem.batch), output_argument, groups_argument),
    )


def operands_of(core: Core, vectorize: bool) -> tuple[Matrix, Matrix]:
    """A, and B transposed."""
    a, b = Matrix.of(core.problem.a), Matrix.of(core.problem.b).transposed()
    return (a if starts_anywhere(core.problem, a) else core.operand(a), core.operand(b)) if vectorize else (a, b)


def extents(problem: GemmProblem) -> Struct:
    return Struct(tuple(Scalar(size, "s32") for size in (problem.m, problem.n, problem.k)))


def tile_count(problem: GemmProblem, tile_m: int, tile_n: int) -> int:
    """With groups, the most that any offsets give."""
    rows = (problem.m + min(max(problem.groups, 1), problem.m) * (tile_m - 1)) // tile_m
    return problem.batch * rows * -(-problem.n // tile_n)


def sets_of_sums(problem: GemmProblem) -> int:
    """Block scales need a second, for the sums that are yet to be scaled."""
    return 2 if problem.is_block_scaled else 1
