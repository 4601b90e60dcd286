"""Three opinions on a GEMM's result: a plain kernel, NumPy, and cuBLAS."""

from dataclasses import astuple, dataclass, replace
from typing import ClassVar

import numpy as np

from pipeline.compiler.program import Build
from pipeline.device.arguments import run
from pipeline.device.launch import Argument, Launch, Pointer, Ref, Resident, Scalar, Struct
from pipeline.errors import NotSupported
from pipeline.operations.gemm.bound import Bound, derive
from pipeline.operations.gemm.cublas import Cublas
from pipeline.operations.gemm.kernel import Math, PartialSum
from pipeline.operations.gemm.problem import GemmProblem, packed
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Site
from pipeline.tensor.convert import widen
from pipeline.tensor.dtypes import DTYPES, DType
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.sparse import expand
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.compare import compare_build
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.tensor_ops.transfer import download, upload
from pipeline.verify.reference import Expectation, Inputs

_SOURCE = KERNELS / "gemm" / "reference.cu"
_TILE = 64
_HOST_CHUNKS = 16  # how often the host looks at the partial sums
_HOST_MOST_FLOPS = 2 * 8192**3


@dataclass(frozen=True)
class _WideReference:
    """Sums in 64 bits, and gives each element the allowance that the kernel's arithmetic earns."""

    problem: GemmProblem
    arithmetic: Math
    window: PartialSum | None = None  # only these k
    name: ClassVar[str]

    def expect(self, inputs: Inputs) -> list[Expectation]:
        problem, d = self.problem, self.problem.d
        bound = derive(problem, self.arithmetic, (inputs.fills[problem.a.name], inputs.fills[problem.b.name]))
        expected = inputs.allocate(packed(d, f"{d.name} expected", self.expected_type))
        slack = inputs.allocate(packed(d, f"{d.name} slack", "f32"))
        if d.size:
            self._compute(inputs, bound, expected, slack)
        return [Expectation(d.name, expected, Tolerance(slack=slack))]

    @property
    def sum_type(self) -> str:
        accumulator = self.problem.accumulator
        return "s64" if accumulator.is_integer else "cf64" if accumulator.kind == "complex" else "f64"

    @property
    def expected_type(self) -> str:
        problem = self.problem
        is_exact = (
            problem.has_whole_scalars and problem.d.dtype.is_integer and (not problem.c or problem.c.dtype.is_integer)
        )
        return "f64" if self.sum_type == "s64" and not is_exact else self.sum_type

    @property
    def nbytes(self) -> int:
        return self.problem.d.size * (8 * self.problem.d.dtype.parts + 4)  # 64-bit values, and an allowance for each

    @property
    def helper_builds(self) -> tuple[Build, ...]:
        return (compare_build(self.problem.d.dtype, DTYPES[self.expected_type]),)

    def _compute(self, inputs: Inputs, bound: Bound, expected: TensorRef, slack: TensorRef) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class DeviceReference(_WideReference):
    name = "device"

    @property
    def build(self) -> Build:
        problem = self.problem
        c = problem.c if problem.beta and problem.c else problem.a
        types = [spec.dtype.cuda for spec in (problem.a, problem.b, c)] + [
            f"kb::{self.sum_type}",
            f"kb::{self.expected_type}",
        ]
        # Magnitudes in f32 run beside the f64 sums at no cost, but cannot span a 64-bit type's range.
        magnitude = "double" if problem.accumulator.precision > 32 else "float"
        flags = [str(flag).lower() for flag in (problem.operator == "xor", problem.e is not None)]
        return Build(_SOURCE, f"reference_gemm<{', '.join([*types, magnitude, *flags])}>")

    @property
    def helper_builds(self) -> tuple[Build, ...]:
        return (self.build, *super().helper_builds)

    def _compute(self, inputs: Inputs, bound: Bound, expected: TensorRef, slack: TensorRef) -> None:
        problem = self.problem
        tensors = {
            "a": inputs.tensors[problem.a.name],
            "b": inputs.tensors[problem.b.name],
            "expected": expected,
            "slack": slack,
        }
        tensors["c"] = inputs.tensors[problem.c.name] if problem.beta and problem.c else tensors["a"]
        tensors["e"] = inputs.tensors[problem.e.name] if problem.e else tensors["a"]
        window = (self.window.period, self.window.start, self.window.width) if self.window else (0, 0, 0)
        arguments: tuple[Argument, ...] = (
            *map(Ref, ("a", "e", "b", "c", "expected", "slack")),
            *map(Scalar, (problem.batch, problem.m, problem.n, problem.k, problem.alpha, problem.beta)),
            Struct(tuple(Scalar(value, "s64") for value in window)),
            Struct(tuple(Scalar(value, "f64") for value in astuple(bound))),
        )
        tiles = problem.batch * -(-problem.m // _TILE) * -(-problem.n // _TILE)
        run(inputs.device, Launch(self.build, (min(tiles, 1 << 30), 1, 1), (256, 1, 1), arguments), tensors)


@dataclass(frozen=True)
class HostReference(_WideReference):
    name = "host"

    def _compute(self, inputs: Inputs, bound: Bound, expected: TensorRef, slack: TensorRef) -> None:
        problem = self.problem
        if problem.flops > _HOST_MOST_FLOPS:
            raise NotSupported("the host reference takes problems up to 8192 cubed; use the device reference")

        def values(spec: TensorSpec) -> np.ndarray:
            return widen(download(inputs.device, inputs.tensors[spec.name]), spec.dtype)

        a, b = values(problem.a), values(problem.b)
        if problem.e:
            a = expand(a, download(inputs.device, inputs.tensors[problem.e.name]), problem.a.dtype.bits)
        if self.window:
            kept = (np.arange(problem.k) - self.window.start) % self.window.period < self.window.width
            a, b = np.where(kept, a, 0), np.where(kept[:, None], b, 0)
        if problem.operator == "xor":
            a, b = np.concatenate([a, 1 - a], axis=-1), np.concatenate([1 - b, b], axis=-2)
        with np.errstate(all="ignore"):
            total, peak, magnitude = _multiply(a, b, problem.d.shape, wants_integers=self.sum_type == "s64")
            alpha, beta = (int(x) if self.expected_type == "s64" else x for x in (problem.alpha, problem.beta))
            addend = beta * values(problem.c) if beta and problem.c else np.zeros((), total.dtype)
            upload(inputs.device, expected, alpha * total + addend)
            allowance = bound.slack(peak, magnitude, _size(addend), problem)
        upload(inputs.device, slack, np.where(np.isfinite(allowance), np.minimum(allowance, np.finfo("f4").max), 0))


def _size(values: np.ndarray) -> np.ndarray:
    return np.abs(values.real) + np.abs(values.imag) if np.iscomplexobj(values) else np.abs(values, dtype=float)


def _multiply(a: np.ndarray, b: np.ndarray, shape: tuple[int, ...], wants_integers: bool) -> tuple[np.ndarray, ...]:
    """The product, its largest partial sum, and |a| @ |b|."""
    magnitude = np.broadcast_to(_size(a) @ _size(b), shape)
    if not wants_integers or magnitude.max() < 2.0**53:  # NumPy has no fast integer product
        a, b = (values.astype(np.result_type(values, float), copy=False) for values in (a, b))
    total, peak = np.zeros(shape, np.result_type(a, b)), np.zeros(shape)
    step = max(8 if np.iscomplexobj(total) else 16, -(-a.shape[-1] // _HOST_CHUNKS))
    for first in range(0, a.shape[-1], step):
        total += a[..., first : first + step] @ b[..., first : first + step, :]
        np.maximum(peak, _size(total), out=peak)
    return total.astype(np.int64) if wants_integers else total, peak, magnitude


@dataclass(frozen=True)
class CublasReference:
    """Another computed result, so the two may differ by both their errors and a rounding each."""

    wide: _WideReference
    name: ClassVar[str] = "cublas"

    @property
    def nbytes(self) -> int:
        return self.wide.nbytes

    @property
    def helper_builds(self) -> tuple[Build, ...]:
        d = self.wide.problem.d.dtype
        return _width_build(d, DTYPES[self.wide.expected_type]), compare_build(d, d)

    def expect(self, inputs: Inputs) -> list[Expectation]:
        problem, d = self.wide.problem, self.wide.problem.d
        result = packed(d, f"{d.name} by cuBLAS", d.dtype)  # laid out like the allowances
        tensors = {**inputs.tensors, result.name: inputs.allocate(result)}
        subject = Cublas(problem=replace(problem, d=result), simt_only=self.wide.arithmetic == "simt")
        subject.bind(Site(inputs.device, tensors, inputs.allocate))()
        (exact,) = inputs.expectations_of(self.wide)
        return [Expectation(d.name, tensors[result.name], _between_peers(inputs, exact, d))]


def _width_build(result: DType, expected: DType) -> Build:
    return Build(_SOURCE, f"interval_width<{result.cuda}, {expected.cuda}>")


def _between_peers(inputs: Inputs, exact: Expectation, d: TensorSpec) -> Tolerance:
    """Each element's allowance is the width of the interval that a right result may fall in."""
    assert exact.tolerance.slack
    width = inputs.allocate(replace(exact.tolerance.slack.spec, name=f"{d.name} width"))
    tensors = {"expected": exact.expected, "slack": exact.tolerance.slack, "width": width}
    build = _width_build(d.dtype, exact.expected.spec.dtype)
    run(inputs.device, Launch(build, Resident(), (256, 1, 1), (*map(Pointer, tensors), Scalar(d.size))), tensors)
    return Tolerance(slack=width)
