"""The C function of an exported file: a recipe's steps as calls of the CUDA runtime."""

import struct
from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from pipeline.calls.recipe import Recipe, SetSymbol, Step, Zero
from pipeline.compiler.program import Build, Parameter
from pipeline.device.arguments import describe_map
from pipeline.device.launch import MAX_GRID, Argument, Launch, Pointer, Ref, Resident, Scalar, Stream, Struct, TensorMap
from pipeline.device.parameters import scalar_bytes, scalar_type, takes_ref
from pipeline.device.tensor_maps import driver_names
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.ref import TensorRef

HELPERS = ("Shape", "Bits", "TensorMap", "launch", "fields", "list", "encode")  # of kernels/calls/*.cuh
_TAKEN = frozenset(
    """alignas alignof and asm auto bool break case catch char class concept const constexpr continue decltype default
    delete do double else enum explicit export extern false float for friend goto if inline int long mutable namespace
    new not nullptr operator or private protected public register requires restrict return short signed sizeof static
    struct switch template this throw true try typedef typename union unsigned using virtual void volatile while xor
    stream workspace shape arguments dim3""".split()  # noqa: SIM905
)


class LauncherText:
    """`addresses` names the variable that holds each build's kernel, or with a symbol's name that symbol."""

    def __init__(self, recipe: Recipe, addresses: Mapping[tuple[Build, str], str]) -> None:
        self._recipe, self._addresses, self._numbers = recipe, addresses, count()
        self._offsets, self.workspace_bytes = recipe.workspace()
        self._used: set[str] = set()
        self._before: list[str] = []  # statements that the next step needs
        self.has_tensor_maps = False
        self.body = "".join(self._block(step) for step in (*recipe.once, *recipe.steps))

    @property
    def tensors(self) -> list[str]:
        """Those that the function takes."""
        return [name for name in self._recipe.tensors if name in self._used and name not in self._offsets]

    def declaration(self, function: str) -> str:
        parameters = []
        for name in self.tensors:
            tensor = self._recipe.tensors[name]
            element = "void" if "::" in tensor.spec.dtype.cuda else tensor.spec.dtype.cuda
            parameters.append(f"{'const ' * (tensor.role == 'input')}{element}* {c_name(name)}")
        parameters += ["void* workspace"] * bool(self.workspace_bytes)
        return f'extern "C" cudaError_t {function}({", ".join([*parameters, "cudaStream_t stream"])})'

    def _block(self, step: Step) -> str:
        statements = list(self._statements(step))
        statements, self._before = [*self._before, *statements], []
        if len(statements) == 1:
            return f"  {statements[0]}\n"
        return "  {\n" + "".join(f"    {each}\n" for each in statements) + "  }\n" if statements else ""

    def _statements(self, step: Step) -> Iterator[str]:
        if isinstance(step, Zero | SetSymbol):
            pointer, nbytes = self._pointer(step.tensor), self._recipe.specs[step.tensor].nbytes
            if isinstance(step, Zero):
                yield f"KB_TRY(cudaMemsetAsync({pointer}, 0, {nbytes}, stream));"
            else:
                copy = f"{self._addresses[step.build, step.symbol]}, {pointer}, {nbytes}"
                yield f"KB_TRY(cudaMemcpyToSymbolAsync({copy}, 0, cudaMemcpyDeviceToDevice, stream));"
            return
        function, parameters = self._addresses[step.build, ""], self._recipe.binaries[step.build].parameters
        values = [self._value(*pair) for pair in zip(step.args, parameters, strict=True)]
        if step.build.is_launcher:
            yield from (f"auto argument_{at} = {value};" for at, value in enumerate(values))
            addresses = (f"(void*)&argument_{at}" for at in range(len(values)))
            yield f"void* const arguments[] = {{{', '.join((*addresses, 'nullptr'))}}};"
            yield f"if (__kb::__call({function}, arguments)) return cudaErrorUnknown;"
            yield "KB_TRY(cudaGetLastError());"
        elif isinstance(step.grid, Resident) or all(step.grid):
            yield from self._shape(step)
            separator = ",\n                  " if sum(map(len, values)) > 60 else ", "
            yield f"KB_TRY(launch({separator.join((f'{function}, shape, stream', *values))}));"

    def _shape(self, launch: Launch) -> Iterator[str]:
        yield "Shape shape;"
        if isinstance(grid := launch.grid, Resident):
            yield f"shape.waves = {grid.waves}, shape.grid = {MAX_GRID[0] if grid.limit is None else grid.limit};"
        else:
            yield f"shape.grid = dim3{grid};"
        yield f"shape.block = dim3{launch.block};" if launch.block else "shape.has_best_block = true;"
        for field, value in {
            "cluster": launch.cluster and f"dim3{launch.cluster}",
            "shared_bytes": launch.shared_bytes,
            "is_cooperative": launch.cooperative and "true",
            "overlaps": launch.overlap and self._recipe.facts.capability >= (9, 0) and "true",
        }.items():
            if value:
                yield f"shape.{field} = {value};"

    def _value(self, argument: Argument, parameter: Parameter | None = None) -> str:
        match argument:
            case Scalar():
                return _literal(argument, parameter)
            case Stream():
                return "stream"
            case Pointer(None):
                return "(void*)nullptr"
            case Pointer(str(tensor)) | Ref(tensor):
                spec = self._recipe.specs[tensor]
                pointer = self._pointer(tensor, getattr(argument, "offset", 0) * spec.dtype.bits // 8)
                if not (isinstance(argument, Ref) or (parameter and takes_ref(parameter))):
                    return pointer
                words = np.frombuffer(TensorRef(0, spec).pack(), np.int64)[1:]
                return f"fields({pointer}, {', '.join(f'{word}ll' for word in words)})"
            case TensorMap():
                return self._tensor_map(argument)
        assert isinstance(argument, Struct)
        return f"fields({', '.join(map(self._value, argument.fields))})"

    def _pointer(self, tensor: str, nbytes: int = 0) -> str:
        self._used.add(tensor)
        if tensor in self._offsets:
            return f"(char*)workspace + {self._offsets[tensor] + nbytes}"
        return f"(char*){c_name(tensor)} + {nbytes}" if nbytes else c_name(tensor)

    def _tensor_map(self, argument: TensorMap) -> str:
        self.has_tensor_maps, name = True, f"map_{next(self._numbers)}_"
        spec = describe_map(argument, TensorRef(0, self._recipe.specs[argument.tensor]))
        dtype, *modes = driver_names(spec)
        function = "cuTensorMapEncodeIm2col" if spec.corners else "cuTensorMapEncodeTiled"
        box = (
            [*(_list("int", each) for each in spec.corners), *spec.box]
            if spec.corners
            else [_list("cuuint32_t", spec.box)]
        )
        lines = (
            (f'"{function}"', name, dtype, len(spec.extent)),
            (f"(void*)({self._pointer(argument.tensor, spec.pointer)})", _list("cuuint64_t", spec.extent)),
            (_list("cuuint64_t", spec.stride_bytes or (0,)), *box),
            (_list("cuuint32_t", spec.steps or (1,) * len(spec.extent)), "CU_TENSOR_MAP_INTERLEAVE_NONE"),
            modes,
        )
        values = ",\n        ".join(", ".join(map(str, line)) for line in lines)
        self._before += [f"TensorMap {name};", f"KB_TRY(encode<decltype({function})>({values}));"]
        return name


def c_name(tensor: str) -> str:
    return f"{tensor}_" if tensor in _TAKEN or tensor in HELPERS else tensor


def _list(element: str, values: tuple[int, ...]) -> str:
    return f"list<{element}>({{{', '.join(map(str, values))}}})"


def _literal(scalar: Scalar, parameter: Parameter | None) -> str:
    data = scalar_bytes(scalar, parameter)
    kind = DTYPES[scalar.dtype] if scalar.dtype else parameter and scalar_type(parameter)
    assert kind
    if kind.is_integer and "::" not in kind.cuda and abs(value := int(scalar.value.real)) < 2**63:
        return str(value) if kind.name == "s32" and value > -(2**31) else f"({kind.cuda}){value}"
    if kind.name in ("f32", "f64") and np.isfinite(scalar.value):
        return f"{np.float32(struct.unpack('f', data)[0])}f" if kind.name == "f32" else repr(float(scalar.value.real))
    return f"Bits<{len(data)}>{{{', '.join(map(hex, data))}}} /* {scalar.value} as {kind} */"
