"""How the tiled kernels see a tensor: the C++ types and arguments of kernels/gemm/tiled/matrix.cuh and epilogue.cuh."""

from dataclasses import dataclass, replace
from typing import Literal

from pipeline.device.launch import Argument, Pointer, Scalar, Struct
from pipeline.errors import InvalidProblem
from pipeline.operations.gemm.problem import GemmProblem, Spread
from pipeline.tensor.dtypes import DTYPES, DType
from pipeline.tensor.spec import TensorSpec

Major = Literal["row", "column"]
Typed = tuple[str, Argument]  # a C++ type, and a value of it

ABSENT: Typed = ("kb::tiled::Absent", Scalar(0, "u8"))


@dataclass(frozen=True)
class Matrix:
    """As it is made, it is read element by element, and so one build serves every layout that is not interleaved."""

    tensor: str | None
    dtype: DType
    extent: tuple[int, ...]
    strides: tuple[int, ...]
    interleave: tuple[int, ...]
    batch_stride: int
    major: Major = "row"  # the axis that runs of neighbours follow
    vectorized: bool = False
    is_implicit: bool = False  # each run's place is worked out, as in a convolution

    @classmethod
    def of(cls, spec: TensorSpec) -> "Matrix":
        strides, interleave = spec.layout.strides, (spec.layout.group(0), spec.layout.group(1))
        batch_stride = spec.batch_stride if spec.batch > 1 else 0
        return cls(spec.name, spec.dtype, spec.extent, strides, interleave, batch_stride)

    def transposed(self) -> "Matrix":
        return replace(self, extent=self.extent[::-1], strides=self.strides[::-1], interleave=self.interleave[::-1])

    @property
    def natural_major(self) -> Major:
        return "column" if self.strides[0] == 1 and (self.strides[1] != 1 or self.extent[1] == 1) else "row"

    @property
    def may_go_by_cp_async(self) -> bool:
        return self.vectorized or (self.interleave == (1, 1) and self.dtype.bits >= 32 and not self.is_implicit)

    def in_runs(self, run: int, major: Major) -> "Matrix":
        """Moves `run` neighbours in one access, if every run is whole and aligned."""
        along, across = (1, 0) if major == "row" else (0, 1)
        strides = list(self.strides)
        strides[across] *= self.extent[across] > 1  # a lone line's may be anything
        steps = (self.extent[along], strides[across], self.batch_stride)
        whole = strides[along] == 1 and self.interleave == (1, 1) and all(step % run == 0 for step in steps)
        if whole and run * self.dtype.bits >= 8:
            return replace(self, major=major, strides=tuple(strides), vectorized=True)
        return replace(self, major=major, vectorized=False)

    @property
    def cuda(self) -> str:
        return template("Matrix", self.dtype.cuda, f"kb::tiled::Major::{self.major}", self.vectorized, *self.interleave)

    @property
    def argument(self) -> Struct:
        return Struct((Pointer(self.tensor), *(Scalar(step, "s64") for step in (self.batch_stride, *self.strides))))


def output_major(problem: GemmProblem, vectorize: bool) -> Major:
    d = Matrix.of(problem.d)
    is_whole_bytes = all(spec.dtype.bits >= 8 for spec in (problem.d, problem.beta and problem.c) if spec)
    return d.natural_major if vectorize and is_whole_bytes and not starts_anywhere(problem, d) else "row"


def epilogue(problem: GemmProblem, run: int | None) -> tuple[str, Struct]:
    """`run` is the neighbours that a thread holds, or None to store them one by one."""
    d = Matrix.of(problem.d)
    c = Matrix.of(problem.c) if problem.c and problem.beta else replace(d, tensor=None)
    if d.dtype.kind != "complex" and "complex" in (problem.accumulator.kind, c.dtype.kind):
        raise InvalidProblem(
            f"tensors.{problem.d.name}.dtype: {d.dtype} cannot hold a complex result. Use cf32 or cf64."
        )
    scale = _scale_type(problem, c.dtype)
    if run and min(c.dtype.bits, d.dtype.bits) >= 8 and not starts_anywhere(problem, d):
        c, d = c if problem.is_fused else c.in_runs(run, d.natural_major), d.in_runs(run, d.natural_major)
    factors: list[Argument] = [
        Scalar(int(x) if scale.is_integer else x, scale.name) for x in (problem.alpha, problem.beta)
    ]
    if not problem.is_fused:
        return template("Epilogue", c.cuda, d.cuda, scale.cuda), Struct((c.argument, d.argument, *factors))
    late = problem.unscaled() if problem.is_block_scaled else problem
    types, values = apart(*map(spread, (late.a_scale, late.b_scale, late.bias)))
    activation = f"kb::Activation::{problem.activation}"
    cuda = template("FusedEpilogue", c.cuda, d.cuda, scale.cuda, *types, activation, problem.gated)
    return cuda, Struct((c.argument, d.argument, *factors, *values))


def apart(*operands: Typed) -> tuple[list[str], list[Argument]]:
    return [cuda for cuda, _ in operands], [value for _, value in operands]


def spread(given: Spread | None) -> Typed:
    if not given:
        return ABSENT
    strides = (Scalar(step, "s64") for step in given.strides)
    return template("Spread", given.spec.dtype.cuda, *given.block), Struct((Pointer(given.spec.name), *strides))


def grouping(problem: GemmProblem) -> Typed:
    if not problem.offsets:
        return ABSENT
    return "kb::tiled::Groups", Struct((Pointer(problem.offsets.name), Scalar(problem.groups, "s32")))


def starts_anywhere(problem: GemmProblem, matrix: Matrix) -> bool:
    """Whether groups may cut the runs of A or D, which then have no alignment."""
    return problem.offsets is not None and matrix.natural_major == "column"


def _scale_type(problem: GemmProblem, c: DType) -> DType:
    """The real type in which alpha and beta are applied."""
    whole = all(float(x).is_integer() and abs(x) < 2**31 for x in (problem.alpha, problem.beta))
    if (
        problem.accumulator.is_integer
        and c.is_integer
        and whole
        and problem.d.dtype.kind != "complex"
        and not problem.is_fused
    ):
        return DTYPES["s64"]
    precision = max(dtype.precision for dtype in (problem.accumulator, c, problem.d.dtype))
    return DTYPES["f64" if precision > DTYPES["f32"].precision else "f32"]


def template(name: str, *arguments: object) -> str:
    words = (str(argument).lower() if isinstance(argument, bool) else str(argument) for argument in arguments)
    return f"kb::tiled::{name}<{', '.join(words)}>"
