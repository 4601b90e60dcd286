"""cuBLASLt: a second opinion, and the baseline to beat."""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from pipeline.compiler.toolkit import CUBLAS_EXTRA
from pipeline.device.protocol import Device, DeviceFacts, Work
from pipeline.errors import DeviceError, NotInstalled, NotSupported, how_to_install
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.sparse import dense_problem, expand_on_device
from pipeline.subjects.protocol import Site, Subject
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec

WORKSPACE_BYTES = 256 << 20
CANDIDATES = 8

# From library_types.h, cublas_api.h and cublasLt.h.
_DATA_TYPES = {
    "f32": 0,
    "tf32": 0,
    "f64": 1,
    "f16": 2,
    "s8": 3,
    "cf32": 4,
    "cf64": 5,
    "s32": 10,
    "bf16": 14,
    "e4m3": 28,
    "e5m2": 29,
}
_COMPUTE_TYPES = {"f16": 64, "f32": 68, "cf32": 68, "f64": 70, "cf64": 70, "s32": 72}
_COMPUTE_TF32 = 77
_TENSOR_OP_FLAGS, _GAUSSIAN_FLAG = 0xFE, 1 << 32
_ALLOC_FAILED = 3
_CANNOT_DO = (7, 8, 15)  # invalid value, architecture mismatch, not supported
_WORKSPACES: dict[Device, int] = {}


def obstacle(problem: GemmProblem, facts: DeviceFacts) -> str | None:
    """Why cuBLAS cannot take this problem, as far as can be told without asking it."""
    if not facts.is_gpu:
        return "cuBLAS needs a GPU"
    for spec in (problem.a, problem.b, problem.c if problem.beta else None, problem.d):
        if spec and spec.dtype.name not in _DATA_TYPES:
            return f"cuBLAS has no {spec.dtype.name}"
        if spec and spec is not problem.c and not _matrix(spec, transposed=False):
            return f"cuBLAS takes only row- and column-major matrices, and {spec.name} is {spec.layout.name}"
    if problem.accumulator.name not in _COMPUTE_TYPES:
        return f"cuBLAS cannot accumulate in {problem.accumulator.name}"
    if problem.d.dtype.name == "tf32" or (problem.a.dtype.name == "tf32") != (problem.b.dtype.name == "tf32"):
        return "cuBLAS takes tf32 only for both A and B, with an f32 result"
    if problem.beta and problem.c:
        c = _matrix(problem.c, _transposes(problem))
        if not c or c.transposed:
            return "cuBLAS needs C and D in the same row- or column-major order"
    if problem.accumulator.is_integer and problem.d.dtype.name == "s32" and not problem.has_whole_scalars:
        return "cuBLAS needs whole alpha and beta for an s32 result"
    if 0 in (problem.m, problem.n, problem.k):
        return "cuBLASLt takes no empty matrix"
    return None


@dataclass(frozen=True)
class _Matrix:
    """As stored, in cuBLAS's column-major terms."""

    rows: int
    columns: int
    leading: int
    transposed: bool


def _matrix(spec: TensorSpec, transposed: bool) -> _Matrix | None:
    """Describes the tensor, or its transpose."""
    if spec.strides is None:
        return None
    (rows, columns), (down, across) = (pair[::-1] if transposed else pair for pair in (spec.extent, spec.strides))
    # A vector is both. Its own layout decides first, since cuBLAS has fp8 and s8 kernels for one order only.
    options = [_Matrix(rows, columns, across, False), _Matrix(columns, rows, down, True)]
    usable = [down == 1 and across >= rows, across == 1 and down >= columns]
    return next((option for option, fits in zip(options, usable, strict=True) if fits), None)


def _transposes(problem: GemmProblem) -> bool:
    """cuBLAS writes column-major, so a row-major D is computed as its transpose, B.T @ A.T."""
    d = _matrix(problem.d, transposed=False)
    return d is not None and d.transposed


@cache
def _library() -> tuple[Any, int] | str:
    try:
        from nvmath.bindings import cublasLt

        return cublasLt, cublasLt.create()
    except (ImportError, RuntimeError) as error:
        return f"cuBLAS is not installed ({type(error).__name__}). {how_to_install(CUBLAS_EXTRA)}"


def absence() -> str | None:
    """Says how to get the library, if it is not there."""
    found = _library()
    return found if isinstance(found, str) else None


def _loaded() -> tuple[Any, int]:
    found = _library()
    if isinstance(found, str):
        raise NotInstalled(found)
    return found


def _workspace(device: Device) -> int:
    if device not in _WORKSPACES:
        _WORKSPACES[device] = device.allocate(WORKSPACE_BYTES)
    return _WORKSPACES[device]


@contextmanager
def _statuses() -> Iterator[None]:
    try:
        yield
    except _loaded()[0].cuBLASLtError as error:
        if error.status == _ALLOC_FAILED:
            raise MemoryError(f"cuBLAS: {error}") from None
        if error.status in _CANNOT_DO:
            raise NotSupported(f"cuBLAS has no kernel for these types, layouts and alignments: {error}") from None
        raise DeviceError(f"cuBLAS: {error}") from None


@dataclass(frozen=True, kw_only=True)
class Cublas(Subject):
    """It is given a sparse A expanded, outside its work."""

    name: str = "cublas"
    problem: GemmProblem
    simt_only: bool = False

    def bind(self, site: Site) -> Work:
        dense, tensors = dense_problem(self.problem), dict(site.tensors)
        matmul = _matmul(site.device, dense, self.simt_only)
        if self.problem.e:
            tensors[dense.a.name] = site.allocate(dense.a)
            expand_on_device(site.device, self.problem, tensors)
        return site.fastest(self, matmul.bind_each(tensors))

    def describe(self) -> str:
        return f"cuBLASLt {_loaded()[0].get_version()}"


class Matmul:
    """One problem, and the algorithms that cuBLAS's heuristic offers for it."""

    def __init__(self, device: Device, problem: GemmProblem, simt_only: bool = False) -> None:
        if reason := obstacle(problem, device.facts):
            raise NotSupported(reason)
        self._lt, self._handle = _loaded()
        self._problem, self._workspace = problem, _workspace(device)
        swap = _transposes(problem)
        first, second = (problem.b, problem.a) if swap else (problem.a, problem.b)
        self._operands = (first, second, problem.c if problem.beta and problem.c else problem.d, problem.d)
        matrices = [_matrix(spec, swap) for spec in self._operands]
        # s8 results are scaled in floating point.
        scale = DTYPES["f32"] if problem.d.dtype.name == "s8" else problem.accumulator
        self._scalars = np.array([problem.alpha, problem.beta]).astype(scale.numpy)
        with _statuses():
            # Once tf32 is allowed, the mask of implementations no longer keeps cuBLAS off tensor cores.
            is_tf32 = problem.a.dtype.name == "tf32" and problem.accumulator.name == "f32" and not simt_only
            compute = _COMPUTE_TF32 if is_tf32 else _COMPUTE_TYPES[problem.accumulator.name]
            self._operation = self._owned("matmul_desc", compute, _DATA_TYPES[scale.name])
            self._layouts = [
                self._layout(spec, matrix) for spec, matrix in zip(self._operands, matrices, strict=True) if matrix
            ]
            for attribute, matrix in zip(("TRANSA", "TRANSB"), matrices, strict=False):
                self._set("matmul_desc", self._operation, attribute, ctypes.c_int32(bool(matrix and matrix.transposed)))
            if problem.fast_accumulation:
                self._set("matmul_desc", self._operation, "FAST_ACCUM", ctypes.c_int8(1))
            self._algorithms = self._candidates(simt_only)

    def bind_each(self, tensors: Mapping[str, TensorRef]) -> list[Work]:
        return [self._bind(tensors, algorithm) for algorithm in range(len(self._algorithms))]

    def _bind(self, tensors: Mapping[str, TensorRef], algorithm: int) -> Work:
        first, second, c, d = (tensors[spec.name].pointer for spec in self._operands)
        alpha = self._scalars.ctypes.data
        chosen = self._algorithms[algorithm:].ctypes.data
        arguments = (
            *(self._handle, self._operation, alpha, first, self._layouts[0], second, self._layouts[1]),
            *(alpha + self._scalars.itemsize, c, self._layouts[2], d, self._layouts[3]),
            *(chosen, self._workspace, WORKSPACE_BYTES, 0),
        )

        def work() -> None:
            with _statuses():
                self._lt.matmul(*arguments)

        return work

    def _owned(self, kind: str, *arguments: int) -> int:
        handle = getattr(self._lt, f"{kind}_create")(*arguments)
        weakref.finalize(self, getattr(self._lt, f"{kind}_destroy"), handle)
        return handle

    def _set(self, kind: str, handle: int, attribute: str, value: Any) -> None:
        attributes = getattr(self._lt, f"{kind.title().replace('_', '')}Attribute")
        getattr(self._lt, f"{kind}_set_attribute")(
            handle, attributes[attribute], ctypes.addressof(value), ctypes.sizeof(value)
        )

    def _layout(self, spec: TensorSpec, matrix: _Matrix) -> int:
        layout = self._owned("matrix_layout", _DATA_TYPES[spec.dtype.name], matrix.rows, matrix.columns, matrix.leading)
        if self._problem.batch > 1:
            self._set("matrix_layout", layout, "BATCH_COUNT", ctypes.c_int32(self._problem.batch))
            self._set(
                "matrix_layout",
                layout,
                "STRIDED_BATCH_OFFSET",
                ctypes.c_int64(spec.batch_stride if spec.batch > 1 else 0),
            )
        return layout

    def _candidates(self, simt_only: bool) -> np.ndarray:
        lt, problem = self._lt, self._problem
        # The other schemes keep split-K partial sums in D's type, which is a lower precision unless the two are one.
        reductions = lt.ReductionScheme["MASK" if problem.d.dtype == problem.accumulator else "COMPUTE_TYPE"]
        excluded = _GAUSSIAN_FLAG | (_TENSOR_OP_FLAGS if simt_only else 0)
        preference = self._owned("matmul_preference")
        self._set("matmul_preference", preference, "MAX_WORKSPACE_BYTES", ctypes.c_uint64(WORKSPACE_BYTES))
        self._set("matmul_preference", preference, "REDUCTION_SCHEME_MASK", ctypes.c_uint32(reductions))
        self._set("matmul_preference", preference, "IMPL_MASK", ctypes.c_uint64(~excluded))
        results, count = np.zeros(CANDIDATES, lt.matmul_heuristic_result_dtype), ctypes.c_int32()
        lt.matmul_algo_get_heuristic(
            self._handle,
            self._operation,
            *self._layouts,
            preference,
            CANDIDATES,
            results.ctypes.data,
            ctypes.addressof(count),
        )
        if not count.value:
            raise NotSupported("cuBLAS has no kernel for these types, layouts and alignments")
        return results[: count.value]


_matmul: Callable[..., Matmul] = lru_cache(maxsize=64)(Matmul)
