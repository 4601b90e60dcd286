"""A subject's launches as steps that need only addresses and a stream: nothing is uploaded, and nothing waits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Binary, Build, Parameter
from pipeline.device.launch import Argument, Contents, Launch, Pointer, PointerArray, Scalar, Struct, TensorMap
from pipeline.device.parameters import check_arguments, size_of
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Subject, TensorPlan
from pipeline.tensor.convert import convert
from pipeline.tensor.spec import TensorSpec

WORKSPACE_ALIGNMENT = 256
_PUT = KERNELS / "calls" / "put.cu"
_PUT_THREADS, _MOST_PUT_BLOCKS = 256, 4096


@dataclass(frozen=True)
class Zero:
    tensor: str


@dataclass(frozen=True)
class SetSymbol:
    build: Build
    symbol: str
    tensor: str  # whose bytes it gets


Step = Launch | Zero | SetSymbol


def is_given(tensor: TensorPlan) -> bool:
    """Whether the kernel reads values that only the caller can know."""
    return tensor.role in ("input", "inout") or bool(tensor.fill and tensor.fill.kind != "constant")


class Recipe:
    def __init__(self, subject: Subject, tensors: Mapping[str, TensorPlan], facts: DeviceFacts) -> None:
        self.tensors = {**tensors, **{each.spec.name: each for each in subject.workspace}}
        self.binaries: dict[Build, Binary] = {}
        self.once: list[Step] = []  # these fill the workspace that the kernel resets itself
        self.facts = facts
        self._setup: list[Step] = []
        for tensor in list(self.tensors.values()):
            if tensor.fill and not is_given(tensor):
                (self.once if tensor.persistent else self._setup).append(self._filling(tensor))
        work = [step for launch in subject.launches for step in self._lowered(launch)]
        self.steps: list[Step] = [*self._setup]
        for before, step in zip((None, *work), work, strict=False):  # only a launch of its own may be overlapped
            if isinstance(step, Launch) and not isinstance(before, Launch):
                step = replace(step, overlap=False)
            self.steps.append(step)

    @property
    def specs(self) -> dict[str, TensorSpec]:
        return {name: tensor.spec for name, tensor in self.tensors.items()}

    def workspace(self, persistent: bool | None = None) -> tuple[dict[str, int], int]:
        """The offset of each tensor in one block, and the block's size. By default, of both kinds."""
        offsets, end = {}, 0
        for name, tensor in self.tensors.items():
            if tensor.role == "workspace" and not is_given(tensor) and persistent in (None, tensor.persistent):
                offsets[name] = end
                end += tensor.spec.nbytes + -tensor.spec.nbytes % WORKSPACE_ALIGNMENT
        return offsets, end

    def _compiled(self, launch: Launch) -> Binary:
        if launch.build not in self.binaries:
            self.binaries[launch.build] = compile_kernel(launch.build, self.facts)
        return self.binaries[launch.build]

    def _lowered(self, launch: Launch) -> Iterator[Step]:
        binary = self._compiled(launch)
        check_arguments(launch, binary, self.specs)
        for symbol, value in launch.constants:
            tensor = value.tensor if isinstance(value, Contents) else self._staged(self._by_value(value))
            yield SetSymbol(launch.build, symbol, tensor)
        args = tuple(self._by_value(*pair) for pair in zip(launch.args, binary.parameters, strict=True))
        yield replace(launch, args=args, constants=())

    def _by_value(self, argument: Argument, parameter: Parameter | None = None) -> Argument:
        match argument:
            case PointerArray(pointers):
                return Pointer(self._staged(Struct(pointers)))
            case TensorMap() if parameter and parameter.kind == "pointer":
                return Pointer(self._staged(argument))
            case Struct(fields):
                return Struct(tuple(map(self._by_value, fields)))
        return argument

    def _staged(self, value: Argument) -> str:
        spec = TensorSpec.create(f"workspace_argument_{len(self._setup)}", "u8", size_of(value, self.specs))
        self.tensors[spec.name] = TensorPlan(spec, "workspace")
        self._setup.append(self._putting(spec, value))
        return spec.name

    def _putting(self, spec: TensorSpec, value: Argument) -> Launch:
        build = Build(_PUT, f"kb::put<{size_of(value, self.specs)}>")
        blocks = min(-(-spec.nbytes // _PUT_THREADS), _MOST_PUT_BLOCKS)
        args = (Pointer(spec.name), Scalar(spec.nbytes), Struct((value,)))
        self._compiled(launch := Launch(build, (blocks, 1, 1), (_PUT_THREADS, 1, 1), args))
        return launch

    def _filling(self, tensor: TensorPlan) -> Step:
        assert tensor.fill
        spec, value = tensor.spec, tensor.fill.value
        if (tensor.role != "workspace" and spec.has_padding) or (value and spec.dtype.bits < 8):
            raise NotSupported(
                f"tensors.{spec.name}.init: a call cannot fill a padded output, or part of a byte. "
                "Give it role inout, and pass it filled."
            )
        element = convert(np.array([value]), spec.dtype).tobytes()
        if not any(element):
            return Zero(spec.name)
        return self._putting(spec, Struct(tuple(Scalar(byte, "u8") for byte in element)))
