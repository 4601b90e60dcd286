"""A 2:4 sparse problem, for a library that takes only dense ones."""

from collections.abc import Mapping
from dataclasses import replace

from pipeline.compiler.program import Build
from pipeline.device.arguments import run
from pipeline.device.launch import Launch, Ref, Resident, Scalar
from pipeline.device.protocol import Device
from pipeline.operations.gemm.problem import GemmProblem, packed
from pipeline.resources import KERNELS
from pipeline.tensor.ref import TensorRef


def dense_problem(problem: GemmProblem) -> GemmProblem:
    a = packed(problem.a, f"{problem.a.name} expanded", problem.a.dtype, (problem.m, problem.k))
    return replace(problem, a=a, e=None) if problem.e else problem


def expand_on_device(device: Device, problem: GemmProblem, tensors: Mapping[str, TensorRef]) -> None:
    """Writes the A of `dense_problem`."""
    assert problem.e
    refs = map(Ref, (problem.a.name, problem.e.name, dense_problem(problem).a.name))
    build = Build(KERNELS / "gemm" / "reference.cu", f"expand<{problem.a.dtype.cuda}>")
    sizes = map(Scalar, (problem.a.batch, problem.m, problem.k))
    run(device, Launch(build, Resident(), (256, 1, 1), (*refs, *sizes)), tensors)
