"""How the portable kernels see a convolution's inputs: the types and arguments of kernels/conv/implicit.cuh."""

from dataclasses import dataclass, replace

from pipeline.device.launch import Pointer, Scalar, Struct
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.gemm.tiled.choice import is_small
from pipeline.operations.gemm.tiled.operands import Major, Matrix
from pipeline.tensor.spec import TensorSpec

# Of A and of B: the form, and the axis that its channels follow when it is seen as rows x k.
_FORMS: dict[str, tuple[tuple[str, Major], ...]] = {
    "fprop": (("PatchesOfX", "row"), ("Filters", "row")),
    "dgrad": (("PatchesOfY", "row"), ("FiltersByTap", "column")),
    "wgrad": (("PixelsOfY", "column"), ("PatchesOfX", "column")),
}


@dataclass(frozen=True, kw_only=True)
class Implicit(Matrix):
    """`extent` and `strides` are the tensor's."""

    form: str
    channel_major: Major
    channels: int  # of one group
    sizes: tuple[int, ...]
    is_implicit: bool = True

    @property
    def natural_major(self) -> Major:
        return self.channel_major

    def in_runs(self, run: int, major: Major) -> "Implicit":
        *others, along = self.strides
        whole = major == self.channel_major and along == 1 and all(step % run == 0 for step in (*others, self.channels))
        return replace(self, major=major, vectorized=whole and run * self.dtype.bits >= 8)

    @property
    def cuda(self) -> str:
        inner_is_k, vectorized = (str(flag).lower() for flag in (self.channel_major == "row", self.vectorized))
        major = f"kb::tiled::Major::{self.major}"
        return f"kb::conv::Implicit<{self.dtype.cuda}, kb::conv::{self.form}, {inner_is_k}, {major}, {vectorized}>"

    @property
    def argument(self) -> Struct:
        strides = (Scalar(step, "s64") for step in self.strides)
        return Struct((Pointer(self.tensor), *strides, *(Scalar(size, "u32") for size in self.sizes)))


def implicit_operands(problem: ConvProblem) -> tuple[Implicit, Implicit]:
    """A, and B transposed."""

    def operand(spec: TensorSpec, form: tuple[str, Major]) -> Implicit:
        channels = problem.channels[form[0].endswith("Y")]
        return Implicit(
            *(spec.name, spec.dtype, spec.extent, spec.layout.strides, (1, 1), 0),
            form=form[0],
            channel_major=form[1],
            channels=channels,
            sizes=_sizes(problem),
        )

    a, b = map(operand, problem.inputs, _FORMS[problem.direction])
    return a, b


def known_sizes(problem: ConvProblem, **others: tuple[int, ...]) -> tuple[tuple[str, str], ...]:
    """Macros for the compiler to fold, which are empty for a problem too small to repay a build of its own."""
    lists = {"SIZES": _sizes(problem)} | others
    return tuple((name, "" if is_small(problem.gemm) else ",".join(map(str, each))) for name, each in lists.items())


def _sizes(problem: ConvProblem) -> tuple[int, ...]:
    return (*(number for axis in problem.axes for number in (*axis, axis.outputs)), *problem.channels)
