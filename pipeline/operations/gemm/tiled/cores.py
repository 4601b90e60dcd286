"""The two ways that a warp multiplies, and what each asks of the problem and of shared memory."""

from dataclasses import dataclass
from typing import NamedTuple

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import InvalidProblem, NotSupported
from pipeline.operations.gemm.kernel import Math
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled.operands import Major, Matrix, template

VECTOR_BYTES = 16
KINDS = ("unsigned", "signed", "float", "complex")  # each can hold those before it


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"


@dataclass(frozen=True)
class MmaRow:
    inputs: tuple[str, ...]  # A and B may each be any of these
    accumulators: tuple[str, ...]
    shapes: tuple[tuple[int, int], ...]  # (m, k), the usual one first; n is always 8
    since: tuple[int, int] = (8, 0)
    sparse: bool = False


# kernels/include/kernelbed/mma.cuh has a wrapper for each.
MMA_ROWS = (
    MmaRow(("f16",), ("f32", "f16"), ((16, 16), (16, 8))),
    MmaRow(("bf16",), ("f32",), ((16, 16), (16, 8))),
    MmaRow(("tf32",), ("f32",), ((16, 8), (16, 4))),
    MmaRow(("f64",), ("f64",), ((16, 4), (16, 8), (16, 16)), since=(9, 0)),
    MmaRow(("f64",), ("f64",), ((8, 4),)),
    MmaRow(("cf64",), ("cf64",), ((16, 4), (16, 8)), since=(9, 0)),
    MmaRow(("cf64",), ("cf64",), ((8, 4),)),
    MmaRow(("e4m3", "e5m2"), ("f32",), ((16, 32),), since=(8, 9)),
    MmaRow(("s8", "u8"), ("s32",), ((16, 32), (16, 16), (8, 16))),
    MmaRow(("s4", "u4"), ("s32",), ((16, 64), (16, 32), (8, 32))),
    MmaRow(("b1",), ("s32",), ((16, 256), (16, 128), (8, 128))),
    MmaRow(("f16",), ("f32", "f16"), ((16, 32),), sparse=True),
    MmaRow(("bf16",), ("f32",), ((16, 32),), sparse=True),
)


def mma_shapes(problem: GemmProblem, facts: DeviceFacts) -> list[Shape]:
    """Every instruction shape for the problem's types on this device, the usual one first."""
    return [
        Shape(m, 8, k)
        for row in MMA_ROWS
        if {problem.a.dtype.name, problem.b.dtype.name} <= set(row.inputs)
        and problem.accumulator.name in row.accumulators
        and row.sparse == (problem.e is not None)
        and facts.capability >= row.since
        for m, k in row.shapes
    ]


def simt_shapes(problem: GemmProblem) -> list[Shape]:
    """dp4a where the types allow it, then the scalar multiply-add."""
    bytes_only = {problem.a.dtype.name, problem.b.dtype.name} <= {"s8", "u8"} and problem.accumulator.name == "s32"
    return [Shape(1, 1, 4), Shape(1, 1, 1)] if bytes_only else [Shape(1, 1, 1)]


@dataclass(frozen=True)
class SimtCore:
    """kernels/gemm/tiled/simt_warp.cuh"""

    problem: GemmProblem
    instruction: Shape
    math: Math = "simt"
    edge_cost: int = 12  # moving an element of A or B takes about as long as this many products

    def __post_init__(self) -> None:
        if self.problem.e:
            raise NotSupported("SIMT kernels take no sparse A. Use kernel=gemm_sparse.")
        accumulator = self.problem.accumulator
        if accumulator.bits < (32 if accumulator.is_integer else 16) or accumulator.name == "tf32":
            raise NotSupported(
                f"problem.accumulator: nothing sums in {accumulator.name}. "
                "Use f16, bf16, f32, f64, a complex type, or an integer of 32 or 64 bits."
            )
        for spec in (self.problem.a, self.problem.b):
            if KINDS.index(spec.dtype.kind) > KINDS.index(accumulator.kind):
                raise InvalidProblem(
                    f"problem.accumulator: {accumulator.name} cannot hold products of {spec.name}, which is "
                    f"{spec.dtype.name}. Leave the accumulator out."
                )

    @property
    def sum_bytes(self) -> int:
        return max(4, self.problem.accumulator.bits // 8)

    @property
    def products_per_clock(self) -> float:
        """Roughly, on one SM."""
        return 512 * self.instruction.k / (self.sum_bytes * self.problem.accumulator.parts)

    @property
    def output_run(self) -> int:
        return VECTOR_BYTES // self.sum_bytes

    @property
    def vector_k(self) -> int:
        """How much of k one vector of a shared tile holds."""
        return self.output_run * self.instruction.k

    @property
    def warp_grain(self) -> Shape:
        return Shape(4, 8, self.vector_k)

    def operand(self, matrix: Matrix) -> Matrix:
        return matrix.in_runs(self.vector_k, matrix.natural_major if self.instruction.k == 1 else "row")

    def stage_bytes(self, a: Major, b: Major, tile: Shape) -> int:
        runs = tile.k // self.vector_k
        skew = VECTOR_BYTES * max(1, 8 // runs) * runs
        return (tile.m + tile.n) * runs * VECTOR_BYTES + skew * (a, b).count("row")

    def cuda(self, a: str, b: str, e: str, tile: str, warp: str) -> str:
        if self.instruction.k == 1:
            product = "exclusive_or" if self.problem.operator == "xor" else "multiply"
            instruction = template("Fma", self.problem.accumulator.cuda, f"kb::Product::{product}")
        else:
            instruction = template("Dp4a", self.problem.a.dtype.cuda, self.problem.b.dtype.cuda)
        return template("SimtWarp", a, b, instruction, tile, warp)


@dataclass(frozen=True)
class TensorCore:
    """kernels/gemm/tiled/tensor_op_warp.cuh"""

    problem: GemmProblem
    instruction: Shape
    math: Math = "tensor_op"
    output_run: int = 2

    @property
    def sum_bytes(self) -> int:
        return self.problem.accumulator.bits // 8

    @property
    def products_per_clock(self) -> float:
        """Roughly, on one SM."""
        return {64: 128, 128: 32}.get(self._bits, 16384 / self._bits)

    @property
    def edge_cost(self) -> int:
        return 8 if self._bits >= 64 else 32

    @property
    def vector_k(self) -> int:
        return 8 * VECTOR_BYTES // self._bits

    @property
    def warp_grain(self) -> Shape:
        return self.instruction

    def operand(self, matrix: Matrix) -> Matrix:
        return matrix.in_runs(self.vector_k, matrix.natural_major if self._bits >= 16 else "row")

    def stage_bytes(self, a: Major, b: Major, tile: Shape) -> int:
        if not self.problem.e:
            return self._tile_bytes(a, tile.m, tile.k) + self._tile_bytes(b, tile.n, tile.k)
        return self._tile_bytes(a, tile.m, tile.k // 2) + self._tile_bytes(b, tile.n, tile.k) + tile.m * tile.k // 8

    def cuda(self, a: str, b: str, e: str, tile: str, warp: str) -> str:
        problem = self.problem
        product = "exclusive_or" if problem.operator == "xor" else "both" if self._bits == 1 else "multiply"
        types = ", ".join(dtype.cuda for dtype in (problem.a.dtype, problem.b.dtype, problem.accumulator))
        sparse = "true" if problem.e else "false"
        mma = f"kb::Mma<{types}, {self.instruction.m}, {self.instruction.k}, kb::Product::{product}, {sparse}>"
        promote = self._bits == 8 and not problem.accumulator.is_integer and not problem.fast_accumulation
        return template("TensorOpWarp", a, b, e, mma, tile, warp, promote)

    @property
    def _bits(self) -> int:
        return self.problem.a.dtype.bits

    def _tile_bytes(self, major: Major, rows: int, depth: int) -> int:
        lines, length = (rows, depth) if major == "row" else (depth, rows)
        by_ldmatrix = self._bits <= 32 if major == "row" else self._bits == 16
        return lines * (length * self._bits // 8 + (0 if by_ldmatrix else self._bits // 2 if major == "row" else 32))


Core = SimtCore | TensorCore
