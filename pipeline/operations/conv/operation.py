"""Convolution as an operation: for a built-in kernel, or for a user's that claims to be one under `verify.conv`."""

from collections.abc import Mapping
from dataclasses import replace

from pipeline.config.names import Names
from pipeline.config.schema import Config
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, NotSupported
from pipeline.measure.peaks import Workload
from pipeline.operations.conv.choose import plan_builtin
from pipeline.operations.conv.configured import builtin_problem, users_problem
from pipeline.operations.conv.cudnn import Cudnn, has_epilogue, obstacle
from pipeline.operations.conv.keys import Operands
from pipeline.operations.conv.reference import ByCudnn, OnDevice, OnHost
from pipeline.operations.gemm.bound import default_arithmetic
from pipeline.operations.gemm.data import exact_fills, realistic_fills
from pipeline.operations.gemm.kernel import GemmKernel, Math
from pipeline.operations.protocol import Baseline, Operation
from pipeline.operations.tensors import plan_tensors
from pipeline.results.record import Value
from pipeline.subjects.protocol import Subject, TensorPlan
from pipeline.tensor.fill import Fill
from pipeline.verify.configured import given_tolerance, region
from pipeline.verify.passes import Check, Fills


class Conv(Operation):
    def __init__(self, config: Config, names: Names, facts: DeviceFacts) -> None:
        super().__init__(config, names, facts)
        claim: Operands = vars(config.verify)["conv"]
        if config.kernel.builtin:
            self.tensors, self.problem = builtin_problem(config, names)
        else:
            self.tensors = plan_tensors(config.tensors, config, names)
            self.problem = users_problem(claim, self.tensors, names)
        self._usual_math = (not config.kernel.builtin and claim.math) or default_arithmetic(self.problem.gemm)
        asked = config.verify.references
        self._references = asked if asked is not None else ["device"] if facts.is_gpu else ["host"]

    def builtin(self, name: str) -> Subject:
        params = self.config.kernel.params
        if name != "cudnn":
            return plan_builtin(name, self.problem, self.facts, params)
        if params:
            raise ConfigError(f"kernel.params.{next(iter(params))}: cudnn has no tunables. Leave this out.")
        if reason := obstacle(self.problem, self.facts):
            raise NotSupported(reason)
        return Cudnn(problem=self.problem)

    def checks(self, subject: Subject) -> tuple[Check, ...]:
        problem, math, output = self.problem, self._math(subject), self.problem.output
        limits = given_tolerance(output.name, self.config), region(output.name, self.config, output, self.names)
        on_device, on_host = (kind(problem.gemm, math, conv=problem) for kind in (OnDevice, OnHost))
        peer = ByCudnn(on_host if "host" in self._references and "device" not in self._references else on_device)
        by_name = {each.name: Check(each, *limits, may_be_vacuous=True) for each in (on_device, on_host)}
        by_name[peer.name] = Check(peer, *limits, is_peer=True, may_be_vacuous=True)
        return tuple(by_name[name] for name in dict.fromkeys(self._references) if name in by_name)

    def realistic_fills(self, automatic: Mapping[str, Fill]) -> Fills:
        return realistic_fills(self.problem.gemm, automatic)

    def exact_fills(self, subject: Subject, automatic: Mapping[str, Fill]) -> Fills:
        problem, factors = self.problem, [spec.name for spec in self.problem.inputs]
        if not automatic.keys() >= set(factors):
            return {}
        like = automatic[factors[0]]
        addends = automatic.keys() & {spec.name for spec in (problem.addend, problem.bias) if spec}
        fills = dict(zip(factors, exact_fills(problem.gemm, self._math(subject), like), strict=True))
        return fills | dict.fromkeys(addends, replace(like, kind="integers"))

    def baselines(self, subject: Subject) -> tuple[Baseline, ...]:
        """Where cuDNN lacks the epilogue, it computes the sums alone, into a tensor of its own."""
        if not self.facts.is_gpu or isinstance(subject, Cudnn):
            return ()
        problem, output = self.problem, self.problem.output
        if has_epilogue(problem):
            library, computes = Cudnn(problem=problem), ""
        else:
            sums = replace(output, name=f"{output.name}_plain")
            problem = replace(problem.into(sums), alpha=1, beta=0, addend=None, bias=None, activation="none")
            library = Cudnn(problem=problem, workspace=(TensorPlan(sums, "workspace"),))
            computes = "the plain convolution only"
        check = Check(OnDevice(problem.gemm, default_arithmetic(problem.gemm), conv=problem))
        return (Baseline(library, "cuDNN", (check,), computes=computes),)

    def workload(self) -> Workload:
        return Workload(self.problem.flops, self.problem.bytes, self.problem.inputs[0].dtype)

    def defaults(self) -> dict[str, Value]:
        return {"problem.accumulator": self.problem.accumulator.name} if self.config.kernel.builtin else {}

    def _math(self, subject: Subject) -> Math:
        return subject.math if isinstance(subject, GemmKernel) else self._usual_math
