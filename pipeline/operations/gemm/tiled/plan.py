"""What gemm_simt, gemm_sliced_k and gemm_multistage share: one main loop, its shapes, and the rules they must keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.compiler.program import Build
from pipeline.device.launch import MAX_GRID, Argument, Launch, Pointer, PointerArray, Scalar, Struct
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import InvalidProblem, NotSupported
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import SCALE_BLOCK, GemmProblem
from pipeline.operations.gemm.tiled.cores import VECTOR_BYTES, Core, Shape
from pipeline.operations.gemm.tiled.operands import (
    ABSENT,
    Matrix,
    apart,
    epilogue,
    grouping,
    output_major,
    spread,
    starts_anywhere,
    template,
)
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Params, TensorPlan
from pipeline.tensor.fill import Fill
from pipeline.tensor.spec import TensorSpec

SOURCES = KERNELS / "gemm" / "tiled"
LARGEST_EXTENT = 2**31 - 2**20  # coordinates are 32-bit, and run a few tiles past the edge
REGISTERS_PER_SM = 65536
MOST_REGISTERS = 255
SPARE_REGISTERS = 40  # for addresses and counters
_RUNS_ADDRESSED_CHEAPLY = 10
_ADDING_REGISTERS = 72  # with which the last block of a tile reads the splits
MOST_RESIDENT = 4
RESERVED_SHARED_BYTES = 1024  # for each block, by the driver
MOST_SPLITS = 1024
REDUCTION_THREADS = 256


@dataclass(frozen=True)
class Tiling:
    """To weigh many at once, its sizes may be arrays."""

    core: Core
    operands: tuple[Matrix, Matrix]  # A, and B transposed
    tile: Shape
    warp: Shape
    stages: int
    vectorize: bool
    splits: int = 1  # blocks that share each tile's k

    @cached_property
    def slices(self) -> int:
        return self.tile.k // self.warp.k

    @cached_property
    def threads(self) -> int:
        return 32 * (self.tile.m // self.warp.m) * (self.tile.n // self.warp.n) * self.slices

    @property
    def sum_registers(self) -> int:
        return self.warp.m * self.warp.n * self.core.sum_bytes * sets_of_sums(self.core.problem) // (32 * 4)

    @property
    def most_registers(self) -> Any:
        return np.minimum(MOST_REGISTERS, REGISTERS_PER_SM // self.threads)

    @cached_property
    def registers(self) -> Any:
        """An estimate: the sums, their fragments, and the runs on their way to shared memory."""
        runs = held = 0
        for matrix, rows in zip(self.operands, self.tile, strict=False):
            its_runs = self.runs_each(matrix, rows) * (2 - matrix.vectorized)
            runs, held = runs + its_runs * (1 + matrix.is_implicit), held + its_runs * (not self.core.is_async(matrix))
        addresses = runs + 4 * np.maximum(runs - _RUNS_ADDRESSED_CHEAPLY, 0)
        in_loop = self.sum_registers + self.core.fragment_registers(*self.operands, self.warp) + 4 * held + addresses
        return np.maximum(in_loop, (self.splits > 1) * _ADDING_REGISTERS) + SPARE_REGISTERS

    @cached_property
    def blocks(self) -> int:
        return tile_count(self.core.problem, self.tile.m, self.tile.n)

    @cached_property
    def stage_bytes(self) -> int:
        return self.core.stage_bytes(*self.operands, self.tile)

    @property
    def staging_bytes(self) -> int:
        """For every slice of one warp's sums, as kernels/gemm/tiled/tile_sums.cuh lays them out."""
        along_n = output_major(self.core.problem, self.vectorize) == "row" or self.core.problem.gated
        lines, length = (self.warp.m, self.warp.n) if along_n else (self.warp.n, self.warp.m)
        return self.slices * lines * (length * self.core.staged_bytes + VECTOR_BYTES * (1 + along_n))

    @property
    def stores_directly(self) -> Any:
        """Whether D leaves straight from registers. Doubles fill whole sectors that way, but a C would come late."""
        problem = self.core.problem
        is_plain = self.vectorize and not (problem.beta or problem.is_fused) and self.core.unit == "dmma"
        return (is_plain and problem.d.dtype.name == "f64") & (self.slices == 1) & (self.splits == 1)

    @cached_property
    def shared_bytes(self) -> Any:
        return np.maximum(self.stages * self.stage_bytes, self.staging_bytes)

    @cached_property
    def resident_by_registers(self) -> Any:
        return np.clip(REGISTERS_PER_SM // (self.threads * (-(-self.registers // 8) * 8)), 1, MOST_RESIDENT)

    def resident(self, facts: DeviceFacts) -> Any:
        """Blocks on one SM."""
        by_memory = facts.shared_bytes_per_sm // (self.shared_bytes + RESERVED_SHARED_BYTES)
        return np.minimum(np.minimum(self.resident_by_registers, by_memory), facts.max_threads_per_sm // self.threads)

    def runs_each(self, matrix: Matrix, rows: Any) -> Any:
        """About how many of an operand's runs each thread copies to a stage."""
        lines, length = (rows, self.tile.k) if matrix.major == "row" else (self.tile.k, rows)
        runs = -(-length // self.core.vector_k)
        return -(-lines * np.where(runs > 4, -(-runs // 8) * 8, runs) // self.threads)

    def params(self, names: Sequence[str]) -> Params:
        values: dict[str, int | str] = {"stages": self.stages, "slices": self.slices, "split_k": self.splits}
        values |= {"vectorize": self.vectorize, "op_class": self.core.math, "k_warps": self.slices}
        values["transpose"] = not any(map(self.core.is_in_lines, self.operands))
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
        if self.sum_registers >= (registers := self.most_registers):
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
        self.check(facts)
        problem, workspace = self.core.problem, self._split_workspace()
        exchange = [Pointer(each.spec.name) for each in workspace] or [Pointer(None)] * 2
        gating: tuple[Launch, ...] = ()
        if problem.gated:
            sums = TensorSpec.create("workspace_sums", problem.accumulator, (problem.m, problem.n), batch=problem.batch)
            gating, workspace = (reduction(problem, [Pointer(sums.name)]),), (*workspace, TensorPlan(sums, "workspace"))
            problem = replace(problem.product_into(sums).unscaled(), alpha=1, beta=0)
        loop, operands = self._mainloop()
        output, output_argument = epilogue(problem, VECTOR_BYTES // self.core.staged_bytes if self.vectorize else None)
        warps = self.threads // 32 // self.slices
        at_once = max(n for n in range(1, warps + 1) if warps % n == 0 and n * self.staging_bytes <= self.shared_bytes)
        at_once = 0 if self.stores_directly else at_once
        entry = template("gemm", loop, output, at_once, self.splits > 1, max(self.resident(facts), 1))
        product = self._launch(Build(SOURCES / "gemm.cu", entry), operands, output_argument, *exchange)
        return GemmKernel(name, (product, *gating), self.params(tunables), workspace, self.core.math)

    def launches_through(self, partials: Sequence[Pointer]) -> tuple[Launch, Launch]:
        """One that writes a partial sum for each slice, and one that adds them."""
        loop, operands = self._mainloop()
        build = Build(SOURCES / "partial_sums.cu", template("multiply_shares", loop))
        return self._launch(build, operands, PointerArray(tuple(partials))), reduction(self.core.problem, partials)

    def _split_workspace(self) -> tuple[TensorPlan, ...]:
        if self.splits == 1:
            return ()
        words = self.tile.m * self.tile.n * self.core.staged_bytes // 4
        partials = TensorSpec.create("workspace_partials", "u32", (self.blocks * self.splits, words))
        counters = TensorSpec.create("workspace_counters", "u32", (self.blocks,))
        return TensorPlan(partials, "workspace"), TensorPlan(counters, "workspace", Fill("constant"), persistent=True)

    def _mainloop(self) -> tuple[str, Struct]:
        """The C++ type, and its operands."""
        problem, (a, b) = self.core.problem, self.operands
        e = Matrix.of(problem.e) if problem.e else None
        shapes = template("Shape", *self.tile), template("Shape", *self.warp)
        metadata, metadata_argument = (e.cuda, e.argument) if e else ABSENT
        warp = self.core.cuda(a, b, metadata, *shapes)
        early = problem if problem.is_block_scaled else problem.unscaled()
        types, values = apart(spread(early.a_scale), spread(early.b_scale), grouping(problem))
        operands = Struct((extents(problem), a.argument, b.argument, metadata_argument, *values))
        return template("Mainloop", warp, self.stages, self.stages * self.stage_bytes, *types), operands

    def _launch(self, build: Build, *args: Argument) -> Launch:
        return Launch(build, (self.blocks, self.splits, 1), (self.threads, 1, 1), args, int(self.shared_bytes))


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
