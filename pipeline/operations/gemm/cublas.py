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
from pipeline.operations.gemm.problem import SCALE_BLOCK, GemmProblem, Spread
from pipeline.operations.gemm.sparse import dense_problem, expand_on_device
from pipeline.subjects.protocol import Site, Subject
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.transfer import download, upload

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
_ACTIVATIONS = {"none": "", "relu": "RELU", "gelu_tanh": "GELU"}
_SCALE_ALIGNMENT = 4  # of the lines of block scales, in elements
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
    if problem.offsets:
        return "cuBLASLt has no grouped GEMM that reads offsets"
    return _epilogue_obstacle(problem) or _scaling_obstacle(problem, facts)


def nearest_problem(problem: GemmProblem, product: GemmProblem, facts: DeviceFacts) -> GemmProblem:
    """The problem, or else as much of its `product`, which lacks its epilogue, as cuBLAS can do."""
    options = (problem, product, product.unscaled()) if problem.is_fused else ()
    return next((option for option in options if not obstacle(option, facts)), problem)


def _epilogue_obstacle(problem: GemmProblem) -> str | None:
    if problem.gated or problem.activation not in _ACTIVATIONS:
        return f"cuBLASLt has no epilogue for {'gating' if problem.gated else problem.activation}"
    if not problem.bias and problem.activation == "none":
        return None
    if problem.accumulator.name != "f32" or problem.d.dtype.name not in ("f16", "bf16", "f32"):
        return "cuBLASLt's epilogues are for sums in f32, and a result in f16, bf16 or f32"
    if problem.is_block_scaled and problem.activation != "none":
        return "cuBLASLt has no activation beside block scales"
    if bias := problem.bias:
        wanted = "bf16" if problem.a.dtype.bits == 8 and problem.d.dtype.name == "f32" else problem.d.dtype.name
        if not _transposes(problem) or bias.spec.dtype.name != wanted or bias.strides[2] > 1:
            return f"cuBLASLt needs a packed bias of {wanted}, and a row-major D"
    return None


def _scaling_obstacle(problem: GemmProblem, facts: DeviceFacts) -> str | None:
    if not problem.scales:
        return None
    if not _scale_modes(problem) or problem.a.dtype.name not in ("e4m3", "e5m2") or problem.batch > 1:
        return "cuBLASLt scales both operands of one fp8 product, by tensor, by row or by block"
    if _scale_modes(problem) != ("SCALAR_32F",) * 2 and facts.capability != (9, 0):
        return "cuBLASLt has scales by row and by block of 128 only on Hopper"
    if problem.is_block_scaled and (problem.fast_accumulation or problem.m % 4 or problem.n % 4):
        return "cuBLASLt's block scales need m and n to be multiples of 4, and no fast accumulation"
    return None


def _scale_modes(problem: GemmProblem) -> tuple[str, ...]:
    """For A and for B; none if the two do not go together."""
    a, b, m, n = problem.a_scale, problem.b_scale, problem.m, problem.n
    if not a or not b:
        return ()
    depth, width = -(-problem.k // SCALE_BLOCK), -(-n // SCALE_BLOCK)
    modes = {
        ((m, depth), (depth, width)): ("VEC128_32F", "BLK128x128_32F"),
        ((m, 1), (1, n)): ("OUTER_VEC_32F",) * 2,
        ((1, 1), (1, 1)): ("SCALAR_32F",) * 2,
    }
    return modes.get((a.extent, b.extent), ())


def _laid_out(site: Site, scale: Spread, mode: str) -> TensorRef:
    """A copy as cuBLAS wants it: f32 and column-major, with B's block scales in padded columns."""
    rows = scale.extent[0]
    stride = -(-rows // _SCALE_ALIGNMENT) * _SCALE_ALIGNMENT if mode == "BLK128x128_32F" else rows
    copy = site.allocate(
        TensorSpec.create(f"{scale.spec.name} for cuBLAS", "f32", scale.extent, "column_major", stride)
    )
    site.device.memset(copy.pointer, 0, copy.spec.nbytes)
    upload(site.device, copy, download(site.device, site.tensors[scale.spec.name]).astype("f4").reshape(scale.extent))
    return copy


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
    """It is given a sparse A expanded, and scales laid out its way, outside its work."""

    name: str = "cublas"
    problem: GemmProblem
    simt_only: bool = False

    def bind(self, site: Site) -> Work:
        dense, tensors = dense_problem(self.problem), dict(site.tensors)
        matmul = _matmul(site.device, dense, self.simt_only)
        if self.problem.e:
            tensors[dense.a.name] = site.allocate(dense.a)
            expand_on_device(site.device, self.problem, tensors)
        for scale, mode in zip(dense.scales, _scale_modes(dense), strict=True):
            tensors[scale.spec.name] = _laid_out(site, scale, mode)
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
            self._pointers = self._set_fusions(swap)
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

        pointers = {attribute: ctypes.c_void_p(tensors[name].pointer) for attribute, name in self._pointers.items()}

        def work() -> None:
            with _statuses():
                for attribute, pointer in pointers.items():
                    self._set("matmul_desc", self._operation, attribute, pointer)
                self._lt.matmul(*arguments)

        return work

    def _set_fusions(self, swap: bool) -> dict[str, str]:
        """Returns the tensor that each of the operation's pointers stands for."""
        lt, problem = self._lt, self._problem
        settings: dict[str, Any] = {}
        pointers = {}
        if epilogue := "_".join(filter(None, [_ACTIVATIONS[problem.activation], "BIAS" * bool(problem.bias)])):
            settings["EPILOGUE"] = ctypes.c_uint32(lt.Epilogue[epilogue])
        if problem.bias:
            pointers["BIAS_POINTER"] = problem.bias.spec.name
            settings["BIAS_BATCH_STRIDE"] = ctypes.c_int64(problem.bias.strides[0])
        for side, scale, mode in zip("BA" if swap else "AB", problem.scales, _scale_modes(problem), strict=False):
            pointers[f"{side}_SCALE_POINTER"] = scale.spec.name
            settings[f"{side}_SCALE_MODE"] = ctypes.c_int32(lt.MatmulMatrixScale[mode])
        # The heuristic looks at which pointers are set, and at their alignment.
        for attribute, value in (settings | dict.fromkeys(pointers, ctypes.c_void_p(self._workspace))).items():
            self._set("matmul_desc", self._operation, attribute, value)
        return pointers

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
