"""A GEMM as the Hopper kernel sees it: A is m x k, B is n x k, and the two may have changed places."""

import math
from dataclasses import dataclass
from functools import cached_property

from pipeline.errors import NotSupported
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.tensor.dtypes import DType
from pipeline.tensor.spec import TensorSpec

TMA_ALIGNMENT = 16
_SECTOR_BYTES = 32
_NARROW = 64
_LARGEST_EXTENT = 2**30  # coordinates are 32-bit, and tiles hang over the edge

# Types that wgmma multiplies with each other, and what it can sum them in.
_INPUTS = (
    (("bf16",), ("f32",)),
    (("f16",), ("f32", "f16")),
    (("tf32",), ("f32",)),
    (("e4m3", "e5m2"), ("f32",)),
    (("s8", "u8"), ("s32",)),
)


@dataclass(frozen=True)
class Matrix:
    """Strides are in elements. An axis of one element has stride 0."""

    tensor: str
    dtype: DType
    rows: int
    columns: int
    batch: int  # 1 if every batch reads the same matrix
    row_stride: int
    column_stride: int
    batch_stride: int

    @staticmethod
    def of(spec: TensorSpec) -> "Matrix":
        if spec.strides is None:
            raise NotSupported(f"gemm_hopper takes no interleaved layout, and {spec.name} is {spec.layout.name}.")
        rows, columns = spec.extent
        strides = (stride * (size > 1) for size, stride in zip(spec.extent, spec.strides, strict=True))
        batch = spec.batch if spec.batch_stride else 1
        return Matrix(spec.name, spec.dtype, rows, columns, batch, *strides, spec.batch_stride * (batch > 1))  # type: ignore[call-arg]

    @cached_property
    def t(self) -> "Matrix":
        strides = self.column_stride, self.row_stride, self.batch_stride
        return Matrix(self.tensor, self.dtype, self.columns, self.rows, self.batch, *strides)

    @cached_property
    def element_bytes(self) -> int:
        return self.dtype.bits // 8

    @cached_property
    def bytes(self) -> int:
        return self.batch * self.rows * self.columns * self.element_bytes

    @cached_property
    def has_contiguous_rows(self) -> bool:
        return self.column_stride == 1 or (self.columns == 1 and self.row_stride != 1)

    @cached_property
    def row_alignment(self) -> int:
        """The bytes, up to TMA's, that every row starts at a multiple of."""
        return math.gcd(TMA_ALIGNMENT, math.gcd(self.row_stride, self.batch_stride) * self.element_bytes)

    @cached_property
    def suits_tma(self) -> bool:
        rows_are_apart = self.rows == 1 or self.row_stride >= self.columns
        return self.has_contiguous_rows and rows_are_apart and self.row_alignment == TMA_ALIGNMENT


@dataclass(frozen=True)
class Operand:
    lines: Matrix  # its rows are what TMA loads as lines
    transposed: bool  # lines run across K, not along it

    @staticmethod
    def of(matrix: Matrix) -> "Operand":
        """From a matrix whose columns are K. Only 16-bit operands can be transposed by wgmma."""
        transposed = matrix.dtype.bits == 16 and not matrix.has_contiguous_rows and matrix.row_stride == 1
        # A narrow one that needs a copy anyway is turned round by it, since TMA is slow on lines that are part empty.
        transposed = transposed and (matrix.t.suits_tma or matrix.rows >= _NARROW)
        return Operand(matrix.t if transposed else matrix, transposed)

    @cached_property
    def is_repacked(self) -> bool:
        return not self.lines.suits_tma

    @cached_property
    def splits_sectors(self) -> bool:
        """TMA takes such lines, but slowly."""
        return not self.is_repacked and self.lines.row_stride * self.lines.element_bytes % _SECTOR_BYTES > 0


@dataclass(frozen=True)
class View:
    a: Operand
    b: Operand
    e: Matrix | None
    c: Matrix | None  # None if it is not read
    d: Matrix
    k: int
    accumulator: DType
    promotes: bool  # fp8 sums are moved to f32 registers at every step
    swapped: bool = False

    @staticmethod
    def of(problem: GemmProblem) -> "View":
        _require_types(problem)
        if not all(0 < size <= _LARGEST_EXTENT for size in (problem.m, problem.n, problem.k, problem.batch)):
            raise NotSupported(f"gemm_hopper takes m, n, k and batch from 1 to {_LARGEST_EXTENT}.")
        if not math.isfinite(problem.alpha) or not math.isfinite(problem.beta):
            raise NotSupported("gemm_hopper takes a finite alpha and beta.")
        a = Matrix.of(problem.a)
        return View(
            a=Operand(a, transposed=False) if problem.e else Operand.of(a),
            b=Operand.of(Matrix.of(problem.b).t),
            e=Matrix.of(problem.e) if problem.e else None,
            c=Matrix.of(problem.c) if problem.c and problem.beta else None,
            d=Matrix.of(problem.d),
            k=problem.k,
            accumulator=problem.accumulator,
            promotes=a.dtype.bits == 8 and not a.dtype.is_integer and not problem.fast_accumulation,
        )

    def swap(self) -> "View":
        """The same product as B.T @ A.T = D.T."""
        c = self.c.t if self.c else None
        return View(self.b, self.a, self.e, c, self.d.t, self.k, self.accumulator, self.promotes, not self.swapped)

    @cached_property
    def input_bytes(self) -> int:
        return self.a.lines.element_bytes

    @cached_property
    def instruction_k(self) -> int:
        return (64 if self.e else 32) // self.input_bytes

    @cached_property
    def d_lines(self) -> Matrix | None:
        """D with its contiguous runs as rows, if the kernel can pass it through shared memory in that direction."""
        if self.d.column_stride == 1 and self.d.element_bytes <= 4:
            return self.d
        return self.d.t if self.d.row_stride == 1 and self.d.element_bytes == 2 else None


def _require_types(problem: GemmProblem) -> None:
    a, b, accumulator = problem.a.dtype.name, problem.b.dtype.name, problem.accumulator.name
    if not any(a in inputs and b in inputs and accumulator in sums for inputs, sums in _INPUTS):
        offers = "; ".join(f"{' or '.join(inputs)} into {' or '.join(sums)}" for inputs, sums in _INPUTS)
        raise NotSupported(f"gemm_hopper cannot sum {a} times {b} in {accumulator}. It takes {offers}.")
    if problem.e and problem.a.dtype.bits != 16:
        raise NotSupported(f"gemm_hopper takes a sparse A of f16 or bf16, not {a}.")
    for spec in (problem.c if problem.beta else None, problem.d):
        if spec and (spec.dtype.bits < 8 or spec.dtype.kind == "complex"):
            raise NotSupported(f"gemm_hopper needs a real {spec.name} of 8 bits or more, not {spec.dtype.name}.")
