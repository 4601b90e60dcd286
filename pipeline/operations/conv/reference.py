"""The GEMM's references, reading a convolution's tensors as its matrices; and cuDNN."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar

import numpy as np

from pipeline.device.launch import Argument, Ref, Scalar, Struct
from pipeline.errors import NotSupported
from pipeline.operations.conv.cudnn import Cudnn
from pipeline.operations.conv.keys import ROLES
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.gemm.bound import derive
from pipeline.operations.gemm.reference import DeviceReference, HostReference, WideReference, between_peers
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Site
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.verify.reference import Expectation, Inputs

_HOST_MOST_ELEMENTS = 2**27  # of the patches, which it holds in 64 bits


@dataclass(frozen=True, kw_only=True)
class ConvReference(WideReference):
    """`problem` is `conv.gemm`."""

    conv: ConvProblem

    def expect(self, inputs: Inputs) -> list[Expectation]:
        gemm, output = self.problem, self.conv.output
        bound = derive(gemm, self.arithmetic, [inputs.fills[spec.name] for spec in (gemm.a, gemm.b)])
        expected = inputs.allocate(TensorSpec.create(f"{output.name} expected", self.expected_type, output.extent))
        slack = inputs.allocate(TensorSpec.create(f"{output.name} slack", "f32", output.extent))
        tensors = {**inputs.tensors, **{_whole(spec).name: inputs.tensors[spec.name] for spec in self.conv.inputs}}
        tensors |= {spec.name: TensorRef(tensors[spec.name].pointer, spec) for spec in (gemm.a, gemm.c) if spec}
        results = (TensorRef(ref.pointer, self.conv.as_result(ref.spec)) for ref in (expected, slack))
        self._compute(replace(inputs, tensors=tensors), bound, *results)
        return [Expectation(output.name, expected, Tolerance(slack=slack))]


def _whole(spec: TensorSpec) -> TensorSpec:
    """The GEMM's reference knows a matrix by its tensor's name, so the tensor goes by another."""
    return replace(spec, name=f"{spec.name} whole")


@dataclass(frozen=True, kw_only=True)
class OnDevice(ConvReference, DeviceReference):
    source = KERNELS / "conv" / "reference.cu"

    def _operand(self, spec: TensorSpec) -> tuple[str, Argument]:
        conv = self.conv
        tensor = ROLES[conv.direction][spec is self.problem.b].upper()
        window = (*(number for axis in conv.axes for number in (*axis, axis.outputs)), *conv.channels, 0)
        value = Struct((Ref(_whole(spec).name), *(Scalar(number, "s32") for number in window)))
        return f"Unfolded<{spec.dtype.cuda}, '{tensor}', Direction::{conv.direction}>", value


@dataclass(frozen=True, kw_only=True)
class OnHost(ConvReference, HostReference):
    def _operands(self, values: Callable[[TensorSpec], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        conv, gemm = self.conv, self.problem
        if max(gemm.a.size, gemm.b.size) > _HOST_MOST_ELEMENTS:
            raise NotSupported(
                f"the host reference takes patches of up to {_HOST_MOST_ELEMENTS} elements; use the device reference"
            )
        first, second = (values(_whole(spec)) for spec in conv.inputs)
        (c, k), groups = conv.channels, conv.groups
        b: np.ndarray
        if conv.direction == "fprop":
            a, b = _patches(conv, first), second.reshape(groups, k, -1).mT
        elif conv.direction == "dgrad":
            a, b = _patches(conv, first), second.reshape(groups, k, conv.taps, c).swapaxes(1, 2)
        else:
            a, b = first.reshape(-1, groups, k).transpose(1, 2, 0), _patches(conv, second)
        return a.reshape(gemm.a.shape), b.reshape(gemm.b.shape)


@dataclass(frozen=True)
class ByCudnn:
    """Another computed result, so the two may differ by both their errors and a rounding each."""

    wide: ConvReference
    name: ClassVar[str] = "cudnn"

    @property
    def nbytes(self) -> int:
        return self.wide.nbytes + self.wide.conv.output.nbytes

    def expect(self, inputs: Inputs) -> list[Expectation]:
        output = self.wide.conv.output
        result = inputs.allocate(replace(output, name=f"{output.name} by cuDNN"))
        subject = Cudnn(problem=self.wide.conv.into(result.spec), candidates=1)
        subject.bind(Site(inputs.device, {**inputs.tensors, result.spec.name: result}, inputs.allocate))()
        (exact,) = inputs.expectations_of(self.wide)
        return [Expectation(output.name, result, between_peers(inputs, exact, output))]


def _patches(conv: ConvProblem, image: np.ndarray) -> np.ndarray:
    """By group, pixel of the other image, tap and channel. The image is Y for dgrad, and otherwise X."""
    is_backward = conv.direction == "dgrad"
    n, height, width, _ = (conv.x if is_backward else conv.y).extent
    by_group = np.moveaxis(image.reshape(*image.shape[:3], conv.groups, -1), 3, 0)
    patches = np.zeros((conv.groups, n, height, width, conv.taps, by_group.shape[-1]), image.dtype)
    for index, taps in enumerate(product(*(range(axis.taps) for axis in conv.axes))):
        meetings = []
        for axis, tap in zip(conv.axes, taps, strict=True):
            in_y = np.arange(axis.outputs)
            in_x = in_y * axis.stride + tap * axis.dilation - axis.pad
            meetings.append(np.array([in_y, in_x])[:, (in_x >= 0) & (in_x < axis.size)])
        (to_rows, rows), (to_columns, columns) = (each[::-1] if is_backward else each for each in meetings)
        patches[..., index, :][:, :, to_rows[:, None], to_columns] = by_group[:, :, rows[:, None], columns]
    return patches
