"""The cost models that benchmarks/fit_costs.py fits, each with the problems that exercise it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from types import ModuleType
from typing import Any

import numpy as np

from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.hopper import choice as hopper_choice
from pipeline.operations.gemm.hopper import cost as hopper_cost
from pipeline.operations.gemm.hopper.tunables import TUNABLES, tunables_of
from pipeline.operations.gemm.hopper.view import View
from pipeline.operations.gemm.hopper.work import work_of
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled import cost as tiled_cost
from pipeline.operations.gemm.tiled import multistage, search, simt
from pipeline.operations.gemm.tiled.cores import SimtCore
from pipeline.operations.gemm.tiled.plan import Tiling
from pipeline.subjects.protocol import Params

Candidates = tuple[np.ndarray, Callable[[int], Params]]  # a row of work for each, and a row's tunables


def kind(inputs: str, output: str = "", beta: int = 0, scaling: str = "none") -> dict[str, Any]:
    types = {"A": inputs, "B": inputs, "C": output or inputs}
    return {f"tensors.{name}.dtype": dtype for name, dtype in types.items()} | {
        "problem.beta": beta,
        "problem.scaling": scaling,
    }


@dataclass(frozen=True)
class Model(ABC):
    kernel: str
    tunables: Sequence[str]
    kinds: Sequence[dict[str, Any]]
    source: ModuleType
    costs: Any
    held: Sequence[str] = field(default=("tensor",), kw_only=True)  # constants that no fit moves; its unit is a cycle

    def alone(self) -> "Model":
        """With the constants held that it shares with other models."""
        return self

    @abstractmethod
    def candidates(self, problem: GemmProblem, facts: DeviceFacts) -> Candidates: ...

    @abstractmethod
    def work(self, problem: GemmProblem, facts: DeviceFacts, params: Params) -> Sequence[float]: ...

    def estimates(self, work: np.ndarray, costs: Any) -> np.ndarray:
        """In microseconds."""
        return np.asarray(self.source.cycles(work.T, costs)) / hopper_cost.FITTED_MHZ


class Hopper(Model):
    def candidates(self, problem: GemmProblem, facts: DeviceFacts) -> Candidates:
        variants = hopper_choice.ranked_variants(View.of(problem), facts, {}, effort=8)
        work = np.array([work_of(each) for each in variants], float)
        return work, lambda index: tunables_of(variants[index])

    def work(self, problem: GemmProblem, facts: DeviceFacts, params: Params) -> Sequence[float]:
        return work_of(hopper_choice.choose_variant(View.of(problem), facts, params))


@dataclass(frozen=True)
class Tiled(Model):
    choose: Callable[[GemmProblem, DeviceFacts, Params], Tiling]

    def alone(self) -> Model:
        return replace(self, held=[each.name for each in fields(self.costs) if each.default is not MISSING])

    def candidates(self, problem: GemmProblem, facts: DeviceFacts) -> Candidates:
        usual = self.choose(problem, facts, {})
        core = usual.core
        cores = simt.rival_cores(core, usual.operands, facts) if isinstance(core, SimtCore) else [core]
        sets = [search.candidates(each, usual.operands, facts, {}) for each in cores]
        work = [np.column_stack(np.broadcast_arrays(*tiled_cost.work_of(each, facts))) for each in sets]
        places = [(many, index) for many, rows in zip(sets, work, strict=True) for index in range(len(rows))]
        return np.concatenate(work), lambda index: search.pick(*places[index]).params(self.tunables)

    def work(self, problem: GemmProblem, facts: DeviceFacts, params: Params) -> Sequence[float]:
        return tiled_cost.work_of(self.choose(problem, facts, params), facts)


_BF16, _FP8 = kind("bf16"), ("e4m3", "bf16")
MODELS = {
    "hopper": Hopper(
        "gemm_hopper",
        TUNABLES,
        (_BF16, kind(*_FP8, scaling="block"), _BF16, kind("bf16", beta=1), kind(*_FP8), _BF16, kind("tf32", "f32")),
        hopper_cost,
        hopper_cost.COSTS,
    ),
    **{
        unit: Tiled(kernel, family.TUNABLES, kinds, tiled_cost, tiled_cost.COSTS[unit], family.choose_tiling)
        for unit, kernel, family, kinds in (
            ("simt", "gemm_simt", simt, (kind("f32"), kind("cf32"), kind("f32"))),
            ("mma", "gemm_multistage", multistage, (_BF16,)),
            ("dmma", "gemm_multistage", multistage, (kind("f64"), kind("cf64"))),
            ("widened", "gemm_multistage", multistage, (kind("f32"), kind("cf32"))),
        )
    },
}
