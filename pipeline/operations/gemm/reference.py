"""Three opinions on a GEMM's result: a plain kernel, NumPy, and cuBLAS."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from pipeline.compiler.program import Build
from pipeline.device.arguments import run
from pipeline.device.launch import Argument, Launch, Pointer, Ref, Resident, Scalar, Struct
from pipeline.errors import ConfigError, NotSupported
from pipeline.operations.gemm.activation import FUNCTIONS, activate, bends, evaluation_error, unit_roundoff
from pipeline.operations.gemm.bound import Bound, derive
from pipeline.operations.gemm.cublas import Cublas
from pipeline.operations.gemm.kernel import Math, PartialSum
from pipeline.operations.gemm.problem import GemmProblem, Spread, packed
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
_ACTIVATE_BUILD = Build(_SOURCE, "activate")
_TILE = 64
_HOST_CHUNKS = 16  # how often the host looks at the partial sums
_HOST_MOST_FLOPS = 2 * 8192**3


@dataclass(frozen=True)
class WideReference:
    """Sums in 64 bits, and gives each element the allowance that the kernel's arithmetic earns."""

    problem: GemmProblem
    arithmetic: Math
    window: PartialSum | None = None  # only these k
    name: ClassVar[str]

    def expect(self, inputs: Inputs) -> list[Expectation]:
        problem, d = self.problem, self.problem.d
        factors = (problem.a, problem.b, *(scale.spec for scale in problem.scales))
        bound = derive(problem, self.arithmetic, [inputs.fills[spec.name] for spec in factors])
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
        return "f64" if self.sum_type == "s64" and (problem.is_fused or not is_exact) else self.sum_type

    @property
    def nbytes(self) -> int:
        d = self.problem.d  # it has 64-bit values and an allowance for each, and with gating those before it too
        return d.size * (8 * d.dtype.parts + 4) * (3 if self.problem.gated else 1)

    @property
    def helper_builds(self) -> tuple[Build, ...]:
        return (compare_build(self.problem.d.dtype, DTYPES[self.expected_type]),)

    def _compute(self, inputs: Inputs, bound: Bound, expected: TensorRef, slack: TensorRef) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class DeviceReference(WideReference):
    name = "device"
    source = _SOURCE

    @property
    def build(self) -> Build:
        problem = self.problem
        c = problem.c if problem.beta and problem.c else problem.a
        types = [self._operand(spec)[0] for spec in (problem.a, problem.b)]
        types += [c.dtype.cuda, f"kb::{self.sum_type}", f"kb::{self.expected_type}"]
        # Magnitudes in f32 run beside the f64 sums at no cost, but cannot span a 64-bit type's range.
        magnitude = "double" if problem.accumulator.precision > 32 else "float"
        flags = [str(flag).lower() for flag in (problem.operator == "xor", problem.e is not None)]
        spreads = [each.spec.dtype.cuda if each else "Absent" for each in self._spreads]
        return Build(self.source, f"reference_gemm<{', '.join([*types, magnitude, *flags, *spreads])}>")

    @property
    def helper_builds(self) -> tuple[Build, ...]:
        return (self.build, *[_ACTIVATE_BUILD] * _is_activated(self.problem), *super().helper_builds)

    def _operand(self, spec: TensorSpec) -> tuple[str, Argument]:
        """A or B: its C++ type, and its value."""
        return f"Matrix<const {spec.dtype.cuda}>", Ref(spec.name)

    @property
    def _spreads(self) -> tuple[Spread | None, ...]:
        return self.problem.a_scale, self.problem.b_scale, self.problem.bias

    def _compute(self, inputs: Inputs, bound: Bound, expected: TensorRef, slack: TensorRef) -> None:
        problem, before = self.problem, (expected, slack)
        if problem.gated:
            whole = [
                packed(ref.spec, f"{ref.spec.name} ungated", ref.spec.dtype, (problem.m, problem.n)) for ref in before
            ]
            before = (inputs.allocate(whole[0]), inputs.allocate(whole[1]))
        for group, rows in _groups(problem, inputs):
            self._multiply(inputs, bound, *before, group, rows)
        if _is_activated(problem):
            tensors = dict(zip(("x", "x_slack", "y", "y_slack"), (*before, expected, slack), strict=True))
            function = list(FUNCTIONS).index(problem.activation)
            errors = evaluation_error(problem), unit_roundoff(problem)
            scalars = (problem.batch, *problem.d.extent, function, bends(problem.activation), problem.gated, *errors)
            arguments: tuple[Argument, ...] = (*map(Ref, tensors), *map(Scalar, scalars))
            run(inputs.device, Launch(_ACTIVATE_BUILD, Resident(), (256, 1, 1), arguments), tensors)

    def _multiply(
        self, inputs: Inputs, bound: Bound, expected: TensorRef, slack: TensorRef, group: int, rows: range
    ) -> None:
        problem = self.problem
        c, e = problem.c if problem.beta and problem.c else problem.a, problem.e or problem.a
        tensors = {**inputs.tensors, expected.spec.name: expected, slack.spec.name: slack}
        window = (self.window.period, self.window.start, self.window.width) if self.window else (0, 0, 0)
        arguments: tuple[Argument, ...] = (
            *(self._operand(problem.a)[1], Ref(e.name), self._operand(problem.b)[1]),
            *(Ref(spec.name) for spec in (c, expected.spec, slack.spec)),
            *map(_spread_argument, self._spreads),
            *map(Scalar, (problem.batch, group, rows.start, rows.stop, problem.n, problem.k)),
            *map(Scalar, (problem.alpha, problem.beta)),
            Struct(tuple(Scalar(value, "s64") for value in window)),
            Struct(tuple(Scalar(value, "f64") for value in astuple(bound))),
        )
        tiles = problem.batch * -(-len(rows) // _TILE) * -(-problem.n // _TILE)
        run(inputs.device, Launch(self.build, (min(tiles, 1 << 30), 1, 1), (256, 1, 1), arguments), tensors)


def _spread_argument(spread: Spread | None) -> Struct:
    numbers = (*spread.strides, *spread.block) if spread else (0,) * 5
    return Struct((Pointer(spread.spec.name if spread else None), *(Scalar(each, "s64") for each in numbers)))


def _is_activated(problem: GemmProblem) -> bool:
    return problem.gated or problem.activation != "none"


def _groups(problem: GemmProblem, inputs: Inputs) -> list[tuple[int, range]]:
    """The rows of each group that has any. A problem without groups is one."""
    if not problem.offsets:
        return [(0, range(problem.m))]
    name = problem.offsets.name
    ends = download(inputs.device, inputs.tensors[name]).tolist()
    if [0, *ends] != sorted([0, *ends]) or ends[-1] != problem.m:
        shown = ", ".join(map(str, ends if len(ends) <= 8 else [*ends[:4], "...", *ends[-3:]]))
        raise ConfigError(
            f"tensors.{name}.init: offsets must never fall, from 0 up to m = {problem.m} at the last, and these are "
            f"{shown}. For random ones, use {{kind: offsets, value: {problem.m}}}."
        )
    return [(group, range(*span)) for group, span in enumerate(pairwise([0, *ends])) if span[0] < span[1]]


@dataclass(frozen=True)
class HostReference(WideReference):
    name = "host"

    def _operands(self, values: Callable[[TensorSpec], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return values(self.problem.a), values(self.problem.b)

    def _compute(self, inputs: Inputs, bound: Bound, expected: TensorRef, slack: TensorRef) -> None:
        problem = self.problem
        if problem.flops > _HOST_MOST_FLOPS:
            raise NotSupported("the host reference takes problems up to 8192 cubed; use the device reference")

        def values(spec: TensorSpec) -> np.ndarray:
            return widen(download(inputs.device, inputs.tensors[spec.name]), spec.dtype)

        def laid_over(spread: Spread, extent: tuple[int, ...]) -> np.ndarray:
            axes = zip(extent, spread.block, spread.extent, strict=True)
            rows, columns = (np.arange(size if count > 1 else 1) // block for size, block, count in axes)
            return values(spread.spec).reshape(*spread.spec.shape[: spread.spec.batch > 1], *spread.extent)[
                ..., rows[:, None], columns
            ]

        a, b = self._operands(values)
        if problem.e:
            a = expand(a, download(inputs.device, inputs.tensors[problem.e.name]), problem.a.dtype.bits)
        if self.window:
            kept = (np.arange(problem.k) - self.window.start) % self.window.period < self.window.width
            a, b = np.where(kept, a, 0), np.where(kept[:, None], b, 0)
        if problem.operator == "xor":
            a, b = np.concatenate([a, 1 - a], axis=-1), np.concatenate([1 - b, b], axis=-2)
        with np.errstate(all="ignore"):
            a = a * laid_over(problem.a_scale, a.shape[-2:]) if problem.a_scale else a
            b = b * laid_over(problem.b_scale, b.shape[-2:]) if problem.b_scale else b
            bias = laid_over(problem.bias, (1, problem.n)) if problem.bias else np.zeros((), int)
            parts = []
            for group, rows in _groups(problem, inputs):
                own_b, own_bias = (x[group] if problem.offsets and x.ndim == 3 else x for x in (b, bias))
                shape = (*problem.d.shape[:-2], len(rows), problem.n)
                sums = _multiply(a[..., rows.start : rows.stop, :], own_b, shape, self.sum_type == "s64")
                parts.append((*sums, np.broadcast_to(own_bias, shape)))
            total, peak, magnitude, bias = (
                np.concatenate(each, axis=-2) if len(each) > 1 else each[0] for each in zip(*parts, strict=True)
            )
            alpha, beta = (int(x) if self.expected_type == "s64" else x for x in (problem.alpha, problem.beta))
            addends = [beta * values(problem.c)] if beta and problem.c else []
            addends += [bias] if problem.bias else []
            result = sum(addends, alpha * total)
            allowance = bound.slack(peak, magnitude, [*map(_size, addends)], problem)
            if _is_activated(problem):
                result, allowance = activate(problem, result.astype(float), allowance)
            upload(inputs.device, expected, result)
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

    wide: WideReference
    name: ClassVar[str] = "cublas"

    @property
    def nbytes(self) -> int:
        return self.wide.nbytes

    @property
    def helper_builds(self) -> tuple[Build, ...]:
        d = self.wide.problem.d.dtype
        return width_build(d, DTYPES[self.wide.expected_type]), compare_build(d, d)

    def expect(self, inputs: Inputs) -> list[Expectation]:
        problem, d = self.wide.problem, self.wide.problem.d
        result = packed(d, f"{d.name} by cuBLAS", d.dtype)  # laid out like the allowances
        tensors = {**inputs.tensors, result.name: inputs.allocate(result)}
        subject = Cublas(problem=replace(problem, d=result), simt_only=self.wide.arithmetic == "simt")
        subject.bind(Site(inputs.device, tensors, inputs.allocate))()
        (exact,) = inputs.expectations_of(self.wide)
        return [Expectation(d.name, tensors[result.name], between_peers(inputs, exact, d))]


def width_build(result: DType, expected: DType) -> Build:
    return Build(_SOURCE, f"interval_width<{result.cuda}, {expected.cuda}>")


def between_peers(inputs: Inputs, exact: Expectation, d: TensorSpec) -> Tolerance:
    """Each element's allowance is the width of the interval that a right result may fall in."""
    assert exact.tolerance.slack
    width = inputs.allocate(replace(exact.tolerance.slack.spec, name=f"{d.name} width"))
    tensors = {"expected": exact.expected, "slack": exact.tolerance.slack, "width": width}
    build = width_build(d.dtype, exact.expected.spec.dtype)
    run(inputs.device, Launch(build, Resident(), (256, 1, 1), (*map(Pointer, tensors), Scalar(d.size))), tensors)
    return Tolerance(slack=width)
