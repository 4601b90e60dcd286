"""PyTorch's grouped GEMM: the baseline of a grouped problem."""

import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.errors import NotSupported
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.subjects.protocol import Site, Staged, Subject
from pipeline.subjects.python.function import PythonFunction
from pipeline.tensor.spec import TensorSpec

_ALIGNMENT = 16  # bytes
# By the types of A, B and D.
_FUNCTIONS = {
    ("bf16", "bf16", "bf16"): "grouped_mm",
    ("f16", "f16", "f16"): "grouped_mm",
    ("e4m3", "e4m3", "bf16"): "fp8_grouped_mm",
}


@dataclass(frozen=True, kw_only=True)
class TorchGrouped(Subject):
    name: str = "torch"
    problem: GemmProblem

    def bind(self, site: Site) -> Staged:
        problem = self.problem
        assert problem.offsets
        if reason := _obstacle(problem):
            raise NotSupported(f"torch._grouped_mm {reason}")
        specs = {"a": problem.a, "b": problem.b, "offsets": problem.offsets, "d": problem.d}
        function = PythonFunction(
            name=self.name,
            path=Path(__file__),
            function=_FUNCTIONS[_types(problem)],
            digest="",
            arrays="torch",
            values=(("fast", problem.fast_accumulation),),
            outputs=("d",),
            key=f"baselines.{self.name}",
        )
        return function.bind(replace(site, tensors={key: site.tensors[spec.name] for key, spec in specs.items()}))

    def describe(self) -> str:
        return f"torch._grouped_mm {sys.modules['torch'].__version__}"


def grouped_mm(a: Any, b: Any, offsets: Any) -> Any:
    return sys.modules["torch"]._grouped_mm(a, b.view(len(offsets), *b.shape[-2:]), offsets)


def fp8_grouped_mm(a: Any, b: Any, offsets: Any, fast: bool) -> Any:
    """Its fp8 kernel needs a scale for each row and column."""
    torch, b = sys.modules["torch"], b.view(len(offsets), *b.shape[-2:])
    scales = _ones(a.device, len(a)), _ones(a.device, len(b), b.shape[-1])
    return torch._scaled_grouped_mm(a, b, *scales, offsets, out_dtype=torch.bfloat16, use_fast_accum=fast)


@cache
def _ones(device: Any, *shape: int) -> Any:
    """Made by the first call, which is not timed."""
    return sys.modules["torch"].ones(shape, device=device)


def _types(problem: GemmProblem) -> tuple[str, str, str]:
    return problem.a.dtype.name, problem.b.dtype.name, problem.d.dtype.name


def _obstacle(problem: GemmProblem) -> str | None:
    if _types(problem) not in _FUNCTIONS or problem.accumulator.name != "f32":
        return "takes bf16 or f16 throughout, or e4m3 into bf16, and sums in f32"
    if (problem.alpha, problem.beta) != (1, 0):
        return "has no alpha or beta"
    if 0 in (problem.m, problem.n, problem.k):
        return "takes no empty matrix"
    is_fp8 = problem.a.dtype.bits == 8
    if not _has_aligned_lines(problem.a, [1]) or not _has_aligned_lines(problem.b, [0] if is_fp8 else [0, 1]):
        return f"needs A row-major, an fp8 B column-major, and lines that start on multiples of {_ALIGNMENT} bytes"
    return f"needs n to be a multiple of {_ALIGNMENT} for fp8" if is_fp8 and problem.n % _ALIGNMENT else None


def _has_aligned_lines(spec: TensorSpec, axes: list[int]) -> bool:
    if spec.strides is None:
        return False
    step = 8 * _ALIGNMENT // spec.dtype.bits
    return any(spec.strides[axis] == 1 and spec.strides[1 - axis] % step == 0 for axis in axes) and not (
        spec.batch_stride % step
    )
