"""The GEMM as an operation: for a built-in kernel, or for a user's that claims to be one under `verify.gemm`."""

from collections.abc import Mapping
from dataclasses import replace

from pipeline.config.names import Names
from pipeline.config.schema import Config
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, NotSupported
from pipeline.measure.peaks import Workload
from pipeline.operations.gemm.bound import default_arithmetic
from pipeline.operations.gemm.choose import plan_builtin
from pipeline.operations.gemm.configured import builtin_problem, users_problem
from pipeline.operations.gemm.cublas import Cublas, nearest_problem, obstacle
from pipeline.operations.gemm.data import exact_fills, exact_scale_fill, offsets_fill, realistic_fills
from pipeline.operations.gemm.grouped_mm import TorchGrouped
from pipeline.operations.gemm.kernel import GemmKernel, Math
from pipeline.operations.gemm.keys import Operands
from pipeline.operations.gemm.problem import GemmProblem, packed
from pipeline.operations.gemm.reference import CublasReference, DeviceReference, HostReference
from pipeline.operations.gemm.tiled.cores import widens
from pipeline.operations.protocol import Baseline, Operation
from pipeline.operations.tensors import plan_tensors
from pipeline.results.record import Value
from pipeline.subjects.protocol import Subject, TensorPlan
from pipeline.tensor.fill import Fill
from pipeline.verify.configured import given_tolerance, region
from pipeline.verify.passes import Check, Fills

_EXACT_GROUP_DENSITY = 0.7  # so that some groups are empty


class Gemm(Operation):
    def __init__(self, config: Config, names: Names, facts: DeviceFacts) -> None:
        super().__init__(config, names, facts)
        claim: Operands = vars(config.verify)["gemm"]
        if config.kernel.builtin:
            self.tensors, self.problem = builtin_problem(config, names)
        else:
            self.tensors = plan_tensors(config.tensors, config, names)
            self.problem = users_problem(claim, self.tensors, names)
        self._usual_math = (not config.kernel.builtin and claim.math) or default_arithmetic(self.problem)
        asked = config.verify.references
        self._references = asked if asked is not None else ["device", "cublas"] if facts.is_gpu else ["host"]
        self._wide = HostReference if {"host", "device"} & {*self._references} == {"host"} else DeviceReference

    def builtin(self, name: str) -> Subject:
        params = self.config.kernel.params
        if name != "cublas":
            return plan_builtin(name, self.problem, self.facts, params)
        if params:
            raise ConfigError(f"kernel.params.{next(iter(params))}: cublas has no tunables. Leave this out.")
        if reason := obstacle(self.problem, self.facts):
            raise NotSupported(reason)
        return Cublas(problem=self.problem)

    def checks(self, subject: Subject) -> tuple[Check, ...]:
        problem, math, d = self.problem, self._math(subject), self.problem.d
        limits = given_tolerance(d.name, self.config), region(d.name, self.config, d, self.names)
        is_asked = self.config.verify.references is not None
        peer = CublasReference(self._wide(problem, math))
        by_name = {
            "device": Check(DeviceReference(problem, math), *limits, may_be_vacuous=True),
            "host": Check(HostReference(problem, math), *limits, may_be_vacuous=True),
            "cublas": Check(peer, *limits, is_optional=not is_asked, is_peer=True, may_be_vacuous=is_asked),
        }
        if not is_asked and (self.config.timing.mode == "once" or isinstance(subject, Cublas) or problem.is_fused):
            del by_name["cublas"]
        checks = [by_name[name] for name in dict.fromkeys(self._references) if name in by_name]

        workspace = {tensor.spec.name: tensor.spec for tensor in subject.workspace}
        for partial in subject.partials if checks and isinstance(subject, GemmKernel) else ():
            product = replace(problem.product_into(workspace[partial.tensor]), c=None, alpha=1, beta=0)
            product = product if problem.is_block_scaled else product.unscaled()
            checks.append(Check(self._wide(product, math, partial)))
        return tuple(checks)

    def realistic_fills(self, automatic: Mapping[str, Fill]) -> Fills:
        fills, offsets = realistic_fills(self.problem, automatic), self.problem.offsets
        if offsets and offsets.name in automatic:
            fills[offsets.name] = offsets_fill(self.problem, automatic[offsets.name])
        return fills

    def exact_fills(self, subject: Subject, automatic: Mapping[str, Fill]) -> Fills:
        a, b, c, bias, offsets = (getattr(self.problem, key) for key in ("a", "b", "c", "bias", "offsets"))
        scales = [scale.spec.name for scale in self.problem.scales]
        if not automatic.keys() >= {a.name, b.name, *scales}:
            return {}
        like, fills = automatic[a.name], dict[str, Fill | None]()
        fills[a.name], fills[b.name] = exact_fills(self.problem, self._math(subject), like)
        if c and c.name in automatic:  # poison shows a kernel that reads C although beta is 0
            fills[c.name] = replace(like, kind="integers") if self.problem.beta else None
        if bias and bias.spec.name in automatic:
            fills[bias.spec.name] = replace(like, kind="integers")
        if offsets and offsets.name in automatic:
            fills[offsets.name] = offsets_fill(self.problem, like, _EXACT_GROUP_DENSITY)
        return fills | dict.fromkeys(scales, exact_scale_fill(like))

    def baselines(self, subject: Subject) -> tuple[Baseline, ...]:
        """A library that lacks the fusion computes what it can, into a tensor of its own."""
        if not self.facts.is_gpu or isinstance(subject, Cublas):
            return ()
        problem = self.problem
        d = packed(problem.d, f"{problem.d.name}_plain", problem.d.dtype, (problem.m, problem.n))
        product = problem.product_into(d)
        if problem.offsets:
            computed = product.unscaled() if problem.is_fused else problem
            library, title = TorchGrouped(problem=computed), "PyTorch"
        else:
            computed = nearest_problem(problem, product, self.facts)
            library, title = Cublas(problem=computed), "cuBLAS"  # type: ignore[assignment]
        check = Check(self._wide(computed, default_arithmetic(computed)))
        if computed is problem:
            return (Baseline(library, title, (check,)),)
        library = replace(library, workspace=(TensorPlan(d, "workspace"),))
        return (Baseline(library, title, (check,), computes=_describe(computed)),)

    def workload(self) -> Workload:
        problem = self.problem
        return Workload(problem.flops, problem.bytes, problem.a.dtype, is_sparse=problem.e is not None)

    def defaults(self) -> dict[str, Value]:
        if not self.config.kernel.builtin:
            return {}
        problem = self.problem
        groups: dict[str, Value] = {"problem.groups": problem.groups} if problem.offsets else {}
        return {"problem.accumulator": problem.accumulator.name, "problem.operator": problem.operator} | groups

    def unread(self) -> Mapping[str, str]:
        c = self.problem.c
        return {c.name: "C when beta is 0"} if c and not self.problem.beta else {}

    def _math(self, subject: Subject) -> Math:
        """Whose error bound applies. A built-in that sums singles as doubles needs no allowance for tensor cores."""
        if isinstance(subject, GemmKernel):
            return "simt" if widens(self.problem) else subject.math
        return self._usual_math


def _describe(stand_in: GemmProblem) -> str:
    return "the scaled product only" if stand_in.scales else "the plain product only"
