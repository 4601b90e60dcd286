"""A GEMM as the Hopper kernel sees it: A is m x k, B is n x k, and the two may have changed places."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.errors import NotSupported
from pipeline.operations.gemm.problem import GemmProblem, Spread
from pipeline.tensor.dtypes import DType
from pipeline.tensor.spec import TensorSpec

TMA_ALIGNMENT = 16
LINE_BYTES = 128  # of L2, and of the widest swizzle
SECTOR_BYTES = 32
_IN_HALF_LINES = (64, 192, 320)  # bytes; over more, one line that is half empty matters little
_NARROW = 64
WEAVE = 8  # lines of a gate, and then of its value
_MOST_GROUPS = 1024  # their table is in shared memory
LARGEST_EXTENT = 2**30  # coordinates are 32-bit, and tiles hang over the edge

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
    scale: "Vector | None" = None
    bias: "Vector | None" = None
    is_gated: bool = False  # its two halves are loaded woven together
    is_ragged: bool = False  # groups divide its rows
    is_realigned: bool = False  # it is copied although TMA could take it
    widest_line: int = LINE_BYTES

    @staticmethod
    def of(matrix: Matrix) -> "Operand":
        """From a matrix whose columns are K. Only 16-bit operands can be transposed by wgmma."""
        transposed = matrix.dtype.bits == 16 and not matrix.has_contiguous_rows and matrix.row_stride == 1
        # A narrow one that needs a copy anyway is turned round by it, since TMA is slow on lines that are part empty.
        transposed = transposed and (matrix.t.suits_tma or matrix.rows >= _NARROW)
        return Operand(matrix.t if transposed else matrix, transposed)

    def as_first(self) -> "Operand":
        """wgmma cannot transpose 32-bit elements, but threads can, as they load its first operand into registers."""
        lines = self.lines
        lies_across = lines.element_bytes == 4 and not lines.has_contiguous_rows and lines.t.suits_tma
        return (
            replace(self, lines=lines.t, transposed=True)
            if lies_across and not (self.is_gated or self.is_ragged or self.is_realigned)
            else self
        )

    def as_second(self) -> "Operand":
        return replace(self, lines=self.lines.t, transposed=False) if self.goes_by_registers else self

    @cached_property
    def goes_by_registers(self) -> bool:
        return self.transposed and self.lines.element_bytes == 4

    @cached_property
    def is_implicit(self) -> bool:
        """A convolution gathers its lines."""
        return type(self.lines) is not Matrix

    @cached_property
    def is_repacked(self) -> bool:
        return self.is_realigned or not self.lines.suits_tma

    @cached_property
    def line_across(self) -> int:
        """The bytes of a transposed one's lines. TMA is slow on lines that are part empty."""
        if self.goes_by_registers:
            return LINE_BYTES
        extent = -(-self.lines.columns * self.lines.element_bytes // SECTOR_BYTES) * SECTOR_BYTES
        if extent == SECTOR_BYTES:
            return extent
        return LINE_BYTES // 2 if extent in _IN_HALF_LINES else self.widest_line

    @cached_property
    def has_stub_lines(self) -> bool:
        """TMA asks L2 for each k apart, and gets half a sector at most."""
        return self.transposed and not self.is_implicit and self.lines.columns * self.lines.element_bytes < SECTOR_BYTES

    def realigned(self) -> "Operand":
        """Its copy runs along K, in whole lines of L2."""
        return replace(self, lines=self.lines.t if self.transposed else self.lines, transposed=False, is_realigned=True)

    @cached_property
    def straddling(self) -> float:
        """The share of its lines that lie across those of L2. TMA takes them, but slowly."""
        line_bytes = self.line_across if self.transposed else LINE_BYTES
        pitch = 0 if self.is_repacked else self.lines.row_stride * self.lines.element_bytes
        return 1 - math.gcd(pitch, line_bytes) / line_bytes


@dataclass(frozen=True)
class Vector:
    """A bias or scales, along the rows of A or of B. The fields after `dtype` are those of kb::hopper::Vector."""

    tensor: str
    dtype: DType
    batch_stride: int
    stride: int
    step_stride: int
    block: int

    @staticmethod
    def of(spread: Spread | None, axis: int) -> "Vector | None":
        if not spread:
            return None
        batch, *strides = spread.strides
        return Vector(spread.spec.name, spread.spec.dtype, batch, strides[axis], strides[1 - axis], spread.block[axis])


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
    is_block_scaled: bool = False
    has_slow_activation: bool = False
    groups: int = 0
    is_scattered: bool = False  # the rows of C and D are not evenly spaced
    has_d_map: bool = True  # if not, TMA cannot store D whatever its alignment

    @staticmethod
    def of(problem: GemmProblem) -> "View":
        _require_types(problem)
        if not all(0 < size <= LARGEST_EXTENT for size in (problem.m, problem.n, problem.k, problem.batch)):
            raise NotSupported(f"gemm_hopper takes m, n, k and batch from 1 to {LARGEST_EXTENT}.")
        if not math.isfinite(problem.alpha) or not math.isfinite(problem.beta):
            raise NotSupported("gemm_hopper takes a finite alpha and beta.")
        _require_fusions(problem)
        a, b = Matrix.of(problem.a), Matrix.of(problem.b).t
        # TMA can neither weave lines that run across K, nor start them at any row.
        first = Operand(a, transposed=False) if problem.e or problem.offsets else Operand.of(a)
        second = Operand(b, transposed=False) if problem.gated else Operand.of(b)
        is_fp8 = a.dtype.bits == 8 and not a.dtype.is_integer
        return View(
            a=replace(first, scale=Vector.of(problem.a_scale, 0), is_ragged=problem.offsets is not None).as_first(),
            b=replace(
                second, scale=Vector.of(problem.b_scale, 1), bias=Vector.of(problem.bias, 1), is_gated=problem.gated
            ),
            e=Matrix.of(problem.e) if problem.e else None,
            c=Matrix.of(problem.c) if problem.c and problem.beta else None,
            d=Matrix.of(problem.d),
            k=problem.k,
            accumulator=problem.accumulator,
            promotes=is_fp8 and (problem.is_block_scaled or not problem.fast_accumulation),
            is_block_scaled=problem.is_block_scaled,
            has_slow_activation=problem.activation not in ("none", "relu"),
            groups=problem.groups,
        )

    def swap(self) -> "View":
        """The same product as B.T @ A.T = D.T."""
        c = self.c.t if self.c else None
        return replace(self, a=self.b.as_first(), b=self.a.as_second(), c=c, d=self.d.t, swapped=not self.swapped)

    def realigning(self, name: str) -> "View":
        """With the problem's A or B copied first, or neither."""
        if name == "none":
            return self
        if (name == "A") != self.swapped:
            return replace(self, a=self.a.realigned())
        return replace(self, b=self.b.realigned())

    @property
    def is_implicit(self) -> bool:
        """Whether TMA gathers either operand, as it does a convolution's."""
        return self.a.is_implicit or self.b.is_implicit

    @property
    def realign(self) -> str:
        first, second = (self.b, self.a) if self.swapped else (self.a, self.b)
        return "A" if first.is_realigned else "B" if second.is_realigned else "none"

    @cached_property
    def rows(self) -> int:
        """Of the sums, which are twice D's along a gated axis."""
        return self.d.rows << self.a.is_gated

    @cached_property
    def columns(self) -> int:
        return self.d.columns << self.b.is_gated

    @cached_property
    def input_bytes(self) -> int:
        return self.a.lines.element_bytes

    @cached_property
    def instruction_k(self) -> int:
        return (64 if self.e else 32) // self.input_bytes

    @cached_property
    def d_lines(self) -> Matrix | None:
        """D with its contiguous runs as rows, if the kernel can pass it through shared memory in that direction."""
        if self.d.column_stride == 1 and self.d.element_bytes <= 4 and not (self.b.is_ragged or self.a.is_gated):
            return self.d
        has_runs_of_rows = self.d.row_stride == 1 and not (self.a.is_ragged or self.is_scattered)
        return self.d.t if has_runs_of_rows and self.d.element_bytes == 2 else None

    @cached_property
    def c_lines(self) -> Matrix | None:
        """C likewise, if it can come through the ring in D's boxes and be added to the sums at once."""
        a, b, c = self.a, self.b, self.c
        waits = ((a.scale or b.scale) and not self.is_block_scaled) or a.is_gated or b.is_gated
        if not (c and self.d_lines) or waits or self.groups or self.is_scattered or self.accumulator.name != "f32":
            return None
        lines = c if self.d_lines is self.d else c.t
        return lines if lines.suits_tma and c.element_bytes == self.d.element_bytes else None


def _require_fusions(problem: GemmProblem) -> None:
    if problem.gated and problem.n % (2 * WEAVE):
        raise NotSupported(f"gemm_hopper gates only an n that is a multiple of {2 * WEAVE}.")
    if problem.groups > _MOST_GROUPS:
        raise NotSupported(f"gemm_hopper takes at most {_MOST_GROUPS} groups.")
    types = [spec.dtype.name for spec in (problem.a, *(scale.spec for scale in problem.scales))]
    if problem.is_block_scaled and (types[0] not in ("e4m3", "e5m2") or types[1:] != ["f32", "f32"]):
        raise NotSupported("gemm_hopper takes block scales in f32, for both operands, which must be fp8.")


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
