"""cuDNN, through NVIDIA's frontend: the baseline to beat, and a second opinion."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

from cuda import pathfinder

from pipeline.compiler.toolkit import IS_CUDA_12
from pipeline.device.protocol import DeviceFacts, Work
from pipeline.errors import NotInstalled, NotSupported, how_to_install
from pipeline.operations.conv.problem import ConvProblem
from pipeline.subjects.protocol import Site, Subject
from pipeline.tensor.spec import TensorSpec

CANDIDATES = 32
WORKSPACE_BYTES = 1 << 30

_DATA_TYPES = {"bf16": "BFLOAT16", "f16": "HALF", "tf32": "FLOAT", "f32": "FLOAT", "f64": "DOUBLE"}
_ACTIVATIONS = {"none": None, "relu": "relu", "gelu": "gelu", "gelu_tanh": "gelu_approx_tanh"}
_LESS_PRECISE = ("DOWN_CONVERT_INPUTS", "REDUCED_PRECISION_REDUCTION", "FFT", "WINOGRAD")
_AXES = (0, 3, 1, 2)  # cuDNN lists them as n, c, h, w, whatever the layout


def obstacle(problem: ConvProblem, facts: DeviceFacts) -> str | None:
    """Why cuDNN cannot take this problem, as far as can be told without asking it."""
    if not facts.is_gpu:
        return "cuDNN needs a GPU"
    for dtype in (*(spec.dtype for spec in _tensors(problem)), problem.accumulator):
        if dtype.name not in _DATA_TYPES:
            return f"cuDNN is given only {', '.join(_DATA_TYPES)}, and not {dtype.name}"
    if problem.inputs[0].dtype != problem.inputs[1].dtype or problem.output.dtype.name == "tf32":
        return "cuDNN takes inputs of one type, and gives no result in tf32"
    return None if has_epilogue(problem) else "cuDNN is given no alpha, beta or silu"


def has_epilogue(problem: ConvProblem) -> bool:
    return (problem.alpha, problem.beta) == (1, 0) and problem.activation in _ACTIVATIONS


@dataclass(frozen=True, kw_only=True)
class Cudnn(Subject):
    name: str = "cudnn"
    problem: ConvProblem
    candidates: int = CANDIDATES

    def bind(self, site: Site) -> Work:
        if reason := obstacle(self.problem, site.device.facts):
            raise NotSupported(reason)
        with site.compiling("cuDNN"):
            graph, sizes = _plans(self.problem, self.candidates)
        workspace = site.allocate(TensorSpec.create("cuDNN's workspace", "u8", max(1, *sizes.values())))
        pointers = {uid: site.tensors[spec.name].pointer for uid, spec in enumerate(_tensors(self.problem), 1)}
        return site.fastest(self, [partial(_execute, graph, pointers, workspace.pointer, index) for index in sizes])

    def describe(self) -> str:
        return f"cuDNN {_frontend().backend_version_string()}"


def build_graph(problem: ConvProblem, handle: int) -> Any:
    """Its tensors are numbered from 1, in the order of `_tensors`."""
    cudnn = _frontend()
    sums = getattr(cudnn.data_type, _DATA_TYPES[problem.accumulator.name])
    graph = cudnn.pygraph(intermediate_data_type=sums, compute_data_type=sums, handle=handle)

    def described(spec: TensorSpec) -> tuple[list[int], list[int], Any]:
        extent, strides = spec.extent, spec.layout.strides
        if spec is problem.bias:
            extent, strides = (1, 1, 1, *extent), (*[extent[0] * strides[0]] * 3, *strides)
        data_type = getattr(cudnn.data_type, _DATA_TYPES[spec.dtype.name])
        return [extent[axis] for axis in _AXES], [strides[axis] for axis in _AXES], data_type

    *inputs, output = _tensors(problem)
    first, second, *bias = (
        graph.tensor(*described(spec), name=spec.name, uid=uid) for uid, spec in enumerate(inputs, 1)
    )
    names = {"fprop": ("image", "weight"), "dgrad": ("loss", "filter"), "wgrad": ("loss", "image")}[problem.direction]
    result = getattr(graph, f"conv_{problem.direction}")(
        **dict(zip(names, (first, second), strict=True)),
        padding=list(problem.pad),
        stride=list(problem.stride),
        dilation=list(problem.dilation),
    )
    if bias:
        result = graph.bias(result, *bias)
    if activation := _ACTIVATIONS[problem.activation]:
        result = getattr(graph, activation)(result)
    extent, strides, data_type = described(output)
    result.set_output(True).set_dim(extent).set_stride(strides).set_data_type(data_type).set_uid(len(inputs) + 1)
    graph.validate()
    return graph


def _tensors(problem: ConvProblem) -> list[TensorSpec]:
    return [spec for spec in (*problem.inputs, problem.bias, problem.output) if spec]


@lru_cache(maxsize=64)
def _plans(problem: ConvProblem, most: int) -> tuple[Any, Mapping[int, int]]:
    """The graph, and the workspace's bytes for each plan that was built. The heuristic's favourite is first."""
    cudnn = _frontend()
    # For FLOAT, cuDNN's tensor cores are tf32's.
    barred = (*_LESS_PRECISE, *["TENSOR_CORE"] * (problem.inputs[0].dtype.name == "f32"))
    with _refusals():
        graph = build_graph(problem, _handle())
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        graph.deselect_numeric_notes([getattr(cudnn.numerical_note, name) for name in barred])
        graph.deselect_workspace_greater_than(WORKSPACE_BYTES)
        sizes = dict(islice(_built(graph), most))
    if not sizes:
        raise NotSupported("cuDNN has no kernel for these types and layouts at this precision")
    return graph, sizes


def _built(graph: Any) -> Iterator[tuple[int, int]]:
    for index in range(graph.get_execution_plan_count()):
        with suppress(NotSupported):
            with _refusals():
                graph.build_plan_at_index(index)
            yield index, graph.get_workspace_size_plan_at_index(index)


def _execute(graph: Any, pointers: Mapping[int, int], workspace: int, index: int) -> None:
    with _refusals():
        graph.execute_plan_at_index(pointers, workspace, index, _handle())


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (_frontend().cudnnGraphNotSupportedError, RuntimeError, ValueError) as error:
        raise NotSupported(f"cuDNN refuses: {' '.join(str(error).split())}") from None


@cache
def _handle() -> int:
    return _frontend().create_handle()


@cache
def _frontend() -> Any:
    for library in ("cudart", "cudnn"):  # the frontend opens them by name, which finds no wheel's
        with suppress(RuntimeError):
            pathfinder.load_nvidia_dynamic_lib(library)
    try:
        import cudnn

        cudnn.backend_version()
    except (ImportError, RuntimeError, AttributeError) as error:
        extra = "cu12-cudnn" if IS_CUDA_12 else "cudnn"
        raise NotInstalled(f"cuDNN is not installed ({type(error).__name__}). {how_to_install(extra)}") from None
    return cudnn
