"""Copies between a tensor and a workspace that suits a kernel better. They are timed with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pipeline.compiler.program import Build
from pipeline.device.launch import Launch, Pointer
from pipeline.operations.conv.problem import Pair
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import TensorPlan
from pipeline.tensor.spec import TensorSpec

_SOURCE = KERNELS / "conv" / "repack.cu"
_THREADS = 256
_RUN_BITS = 128


@dataclass
class Copies:
    """Those that one convolution needs, of which `output` is the tensor that it writes."""

    output: str
    before: list[Launch] = field(default_factory=list)
    after: list[Launch] = field(default_factory=list)
    workspace: list[TensorPlan] = field(default_factory=list)

    def packed(self, spec: TensorSpec, extent: Sequence[int], block: Pair = (1, 1), pad: Pair = (0, 0)) -> TensorSpec:
        """A workspace to use in place of the tensor. Each of its pixels holds a block of the padded tensor's."""
        copy = TensorSpec.create(f"workspace_{spec.name}", spec.dtype, extent)
        is_output = spec.name == self.output
        run = 1 if is_output else math.gcd(_RUN_BITS // spec.dtype.bits, extent[3])
        lists = {"PLAIN": spec.extent, "STRIDES": spec.layout.strides, "PACKED": extent, "BLOCK": block, "PAD": pad}
        macros = {name: ",".join(map(str, values)) for name, values in lists.items()}
        macros |= {"ELEMENT": spec.dtype.cuda, "RUN": str(run)}
        build = Build(_SOURCE, "kb::conv::unpack" if is_output else "kb::conv::pack", tuple(macros.items()))
        blocks = -(-(spec if is_output else copy).size // (run * _THREADS))
        launch = Launch(build, (blocks, 1, 1), (_THREADS, 1, 1), (Pointer(spec.name), Pointer(copy.name)))
        (self.after if is_output else self.before).append(launch)
        self.workspace.append(TensorPlan(copy, "workspace"))
        return copy

    def around(self, kernel: GemmKernel) -> GemmKernel:
        launches = (*self.before, *kernel.launches, *self.after)
        return replace(kernel, launches=launches, workspace=(*self.workspace, *kernel.workspace))
