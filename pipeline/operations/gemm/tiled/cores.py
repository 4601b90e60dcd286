"""The two ways that a warp multiplies, and what each asks of the problem and of shared memory."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import InvalidProblem, NotSupported
from pipeline.operations.gemm.kernel import Math
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled.operands import Major, Matrix, template

VECTOR_BYTES = 16
_SMALL_WARP_BYTES = 32 * 64 * 4  # of sums; an SM can hold 16 such warps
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
    MmaRow(("cf64",), ("cf64",), ((8, 4),)),
    MmaRow(("cf64",), ("cf64",), ((16, 4), (16, 8)), since=(9, 0)),
    MmaRow(("f32",), ("f32",), ((16, 4), (16, 8)), since=(9, 0)),
    MmaRow(("cf32",), ("cf32",), ((16, 8), (16, 4)), since=(9, 0)),
    MmaRow(("e4m3", "e5m2"), ("f32",), ((16, 32),), since=(8, 9)),
    MmaRow(("s8", "u8"), ("s32",), ((16, 32), (16, 16), (8, 16))),
    MmaRow(("s4", "u4"), ("s32",), ((16, 64), (16, 32), (8, 32))),
    MmaRow(("b1",), ("s32",), ((16, 256), (16, 128), (8, 128))),
    MmaRow(("f16",), ("f32", "f16"), ((16, 32),), sparse=True),
    MmaRow(("bf16",), ("f32",), ((16, 32),), sparse=True),
)


def widens(problem: GemmProblem) -> bool:
    """Whether tensor cores could take it only as doubles."""
    return problem.a.dtype.name in ("f32", "cf32")


def mma_shapes(problem: GemmProblem, facts: DeviceFacts, may_widen: bool = False) -> list[Shape]:
    """Every instruction shape for the problem's types on this device, the usual one first."""
    return [
        Shape(m, 8, k)
        for row in MMA_ROWS
        if {problem.a.dtype.name, problem.b.dtype.name} <= set(row.inputs)
        and problem.accumulator.name in row.accumulators
        and row.sparse == (problem.e is not None)
        and facts.capability >= row.since
        and (may_widen or not widens(problem))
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
    keeps_lines: bool = False  # an operand that runs along k is not transposed on its way to shared memory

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
    def unit(self) -> str:
        return "simt"

    @property
    def multiply_adds(self) -> int:
        """Instructions for one product."""
        return self.problem.accumulator.parts**2

    @property
    def staged_bytes(self) -> int:
        return self.sum_bytes

    @property
    def products_per_clock(self) -> float:
        """Roughly, on one SM."""
        return 512 * self.instruction.k / (self.sum_bytes * self.problem.accumulator.parts)

    @property
    def vector_k(self) -> int:
        """How much of k one vector of a shared tile holds."""
        return VECTOR_BYTES // self.sum_bytes * self.instruction.k

    @property
    def warp_grain(self) -> Shape:
        return Shape(4, 8, self.vector_k)

    def operand(self, matrix: Matrix) -> Matrix:
        return matrix.in_runs(self.vector_k, matrix.natural_major if self.instruction.k == 1 else "row")

    def stage_bytes(self, a: Matrix, b: Matrix, tile: Shape) -> int:
        runs = tile.k // self.vector_k
        skew = VECTOR_BYTES * np.maximum(1, 8 // runs) * runs
        transposed = self.turns(a) + self.turns(b)
        return (tile.m + tile.n) * runs * VECTOR_BYTES + skew * transposed

    def cuda(self, a: Matrix, b: Matrix, e: str, tile: str, warp: str) -> str:
        if self.instruction.k == 1:
            product = "exclusive_or" if self.problem.operator == "xor" else "multiply"
            instruction = template("Fma", self.problem.accumulator.cuda, f"kb::Product::{product}")
        else:
            instruction = template("Dp4a", self.problem.a.dtype.cuda, self.problem.b.dtype.cuda)
        return template("SimtWarp", a.cuda, b.cuda, instruction, tile, warp, *map(self.is_in_lines, (a, b)))

    def is_in_lines(self, matrix: Matrix) -> bool:
        return self.keeps_lines and matrix.major == "row" and self._needs_no_conversion(matrix)

    def is_async(self, matrix: Matrix) -> bool:
        is_gathered_across = matrix.is_implicit and self.turns(matrix)
        return self._needs_no_conversion(matrix) and matrix.may_go_by_cp_async and not is_gathered_across

    def turns(self, matrix: Matrix) -> bool:
        """Whether it is transposed on its way to shared memory."""
        return matrix.major == "row" and not self.is_in_lines(matrix)

    def fragment_registers(self, a: Matrix, b: Matrix, warp: Shape) -> Any:
        step_bytes = VECTOR_BYTES if self.is_in_lines(a) or self.is_in_lines(b) else self.sum_bytes
        return 2 * (warp.m // 4 + warp.n // 8) * step_bytes // 4

    def fragment_loads(self, matrix: Matrix, rows: Any, lanes: int) -> tuple[Any, Any]:
        """A warp's instructions and passes over the banks, for one of k."""
        words, in_vector = rows // lanes, VECTOR_BYTES // self.sum_bytes
        at_once = in_vector if self.is_in_lines(matrix) else np.gcd(words, in_vector)
        loads = words / at_once / self.instruction.k
        return loads, loads * (1 + (at_once == in_vector))

    def _needs_no_conversion(self, matrix: Matrix) -> bool:
        return matrix.dtype == self.problem.accumulator and matrix.dtype.bits >= 32


@dataclass(frozen=True)
class TensorCore:
    """kernels/gemm/tiled/tensor_op_warp.cuh"""

    problem: GemmProblem
    instruction: Shape
    math: Math = "tensor_op"
    multiply_adds = 0

    @property
    def sum_bytes(self) -> int:
        return self.problem.accumulator.bits // 8 << widens(self.problem)

    @property
    def products_per_clock(self) -> float:
        """Roughly, on one SM."""
        return {64: 128, 128: 32}.get(self._bits << widens(self.problem), 16384 / self._bits)

    @property
    def unit(self) -> str:
        return "widened" if widens(self.problem) else "dmma" if self._bits >= 64 else "mma"

    @property
    def staged_bytes(self) -> int:
        return max(4, self.problem.accumulator.bits // 8)

    @property
    def vector_k(self) -> int:
        return 8 * VECTOR_BYTES // self._bits

    @property
    def warp_grain(self) -> Shape:
        return self.instruction

    def operand(self, matrix: Matrix) -> Matrix:
        return matrix.in_runs(self.vector_k, matrix.natural_major if self._bits >= 16 else "row")

    def stage_bytes(self, a: Matrix, b: Matrix, tile: Shape) -> int:
        b_bytes = self._tile_bytes(b.major, tile.n, tile.k)
        if not self.problem.e:
            return self._tile_bytes(a.major, tile.m, tile.k) + b_bytes
        return self._tile_bytes(a.major, tile.m, tile.k // 2) + b_bytes + tile.m * tile.k // 8

    def cuda(self, a: Matrix, b: Matrix, e: str, tile: str, warp: str) -> str:
        problem = self.problem
        product = "exclusive_or" if problem.operator == "xor" else "both" if self._bits == 1 else "multiply"
        types = ", ".join(dtype.cuda for dtype in (problem.a.dtype, problem.b.dtype, problem.accumulator))
        sparse = "true" if problem.e else "false"
        mma = f"kb::Mma<{types}, {self.instruction.m}, {self.instruction.k}, kb::Product::{product}, {sparse}>"
        promote = self._bits == 8 and not problem.accumulator.is_integer and not problem.fast_accumulation
        return template("TensorOpWarp", a.cuda, b.cuda, e, mma, tile, warp, promote)

    def is_in_lines(self, matrix: Matrix) -> bool:
        return False

    def turns(self, matrix: Matrix) -> bool:
        return False

    def is_async(self, matrix: Matrix) -> bool:
        return matrix.may_go_by_cp_async

    def fragment_registers(self, a: Matrix, b: Matrix, warp: Shape) -> Any:
        two_sets = 2 * (warp.m + warp.n) * self.instruction.k * self._bits // (32 * 32)
        is_large = warp.m * warp.n * self.sum_bytes > _SMALL_WARP_BYTES
        two_sets += two_sets // 2 * widens(self.problem)  # and part of one as doubles
        return two_sets + 16 * (self._bits >= 64) * is_large  # the compiler loads single words further ahead

    def fragment_loads(self, matrix: Matrix, rows: Any, lanes: int) -> tuple[Any, Any]:
        """A warp's instructions and passes over the banks, for one of k."""
        passes = rows * self._bits / 8 / 128
        return passes / 4 if self._goes_by_ldmatrix(matrix.major) else rows / 32, passes

    def _goes_by_ldmatrix(self, major: Major) -> bool:
        return self._bits <= 32 if major == "row" else self._bits == 16

    @property
    def _bits(self) -> int:
        return self.problem.a.dtype.bits

    def _tile_bytes(self, major: Major, rows: int, depth: int) -> int:
        lines, length = (rows, depth) if major == "row" else (depth, rows)
        padding = 0 if self._goes_by_ldmatrix(major) else self._bits // 2 if major == "row" else 32
        return lines * (length * self._bits // 8 + padding)


Core = SimtCore | TensorCore
