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
from pipeline.operations.gemm.cublas import Cublas, obstacle
from pipeline.operations.gemm.data import exact_fills, realistic_fill
from pipeline.operations.gemm.kernel import GemmKernel, Math
from pipeline.operations.gemm.keys import Operands
from pipeline.operations.gemm.reference import CublasReference, DeviceReference, HostReference
from pipeline.operations.protocol import Baseline, Operation
from pipeline.operations.tensors import plan_tensors
from pipeline.results.record import Value
from pipeline.subjects.protocol import Subject
from pipeline.tensor.fill import Fill
from pipeline.verify.configured import given_tolerance, region
from pipeline.verify.passes import Check, Fills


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
        if not is_asked and (self.config.timing.mode == "once" or isinstance(subject, Cublas)):
            del by_name["cublas"]
        checks = [by_name[name] for name in dict.fromkeys(self._references) if name in by_name]

        workspace = {tensor.spec.name: tensor.spec for tensor in subject.workspace}
        for partial in subject.partials if checks and isinstance(subject, GemmKernel) else ():
            product = replace(problem, c=None, d=workspace[partial.tensor], alpha=1, beta=0)
            checks.append(Check(self._wide(product, math, partial)))
        return tuple(checks)

    def realistic_fills(self, automatic: Mapping[str, Fill]) -> Fills:
        operands = (spec for spec in (self.problem.a, self.problem.b) if spec.name in automatic)
        return {spec.name: realistic_fill(self.problem, spec.dtype, automatic[spec.name]) for spec in operands}

    def exact_fills(self, subject: Subject, automatic: Mapping[str, Fill]) -> Fills:
        a, b, c = self.problem.a, self.problem.b, self.problem.c
        if a.name not in automatic or b.name not in automatic:
            return {}
        like, fills = automatic[a.name], dict[str, Fill | None]()
        fills[a.name], fills[b.name] = exact_fills(self.problem, self._math(subject), like)
        if c and c.name in automatic:  # poison shows a kernel that reads C although beta is 0
            fills[c.name] = replace(like, kind="integers") if self.problem.beta else None
        return fills

    def baselines(self, subject: Subject) -> tuple[Baseline, ...]:
        if not self.facts.is_gpu or isinstance(subject, Cublas):
            return ()
        check = Check(self._wide(self.problem, default_arithmetic(self.problem)))
        return (Baseline(Cublas(problem=self.problem), "cuBLAS", (check,)),)

    def workload(self) -> Workload:
        problem = self.problem
        return Workload(problem.flops, problem.bytes, problem.a.dtype, is_sparse=problem.e is not None)

    def defaults(self) -> dict[str, Value]:
        if not self.config.kernel.builtin:
            return {}
        return {"problem.accumulator": self.problem.accumulator.name, "problem.operator": self.problem.operator}

    def unread(self) -> Mapping[str, str]:
        c = self.problem.c
        return {c.name: "C when beta is 0"} if c and not self.problem.beta else {}

    def _math(self, subject: Subject) -> Math:
        return subject.math if isinstance(subject, GemmKernel) else self._usual_math
