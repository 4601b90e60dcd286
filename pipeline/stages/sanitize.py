"""The first of the thorough checks: races, stray accesses, and results that depend on memory never written."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

from pipeline.device.host.interpreter import library
from pipeline.device.host.sanitizer import Watched
from pipeline.device.protocol import Device
from pipeline.device.snapshot import Snapshot
from pipeline.errors import DeviceError, KernelbedError, Status
from pipeline.results.record import Outcome
from pipeline.stages.case import Case
from pipeline.stages.initialize import initialize, is_poisoned, reset
from pipeline.subjects.cuda.launches import Launches
from pipeline.tensor_ops.compare import checksum
from pipeline.verify.compute_sanitizer import compute_sanitize, find_compute_sanitizer
from pipeline.verify.sanitizer import Findings, Step, sanitize


@dataclass(frozen=True)
class Deferred:
    """The check of a case that has passed so far, for a process that has no device."""

    snapshot: Snapshot
    tensors: Mapping[str, Watched]
    step: Step
    budget: int
    limit_s: float
    is_strict: bool
    measured: frozenset[str]

    def run(self) -> Findings:
        try:
            return sanitize(cast(Device, self.snapshot), self.tensors, [self.step], self.budget)
        except (KernelbedError, MemoryError) as error:
            return _obstructed(error)

    def conclude(self, outcome: Outcome, findings: Findings) -> None:
        _judge(outcome, findings, self.is_strict)
        for name in self.measured if outcome.status.failed else ():  # a wrong kernel has no speed
            outcome.metrics.pop(name, None)


Defer = Callable[[Deferred], None]


def check_with_sanitizer(case: Case, defer: Defer | None = None) -> None:
    """Leaves the check to `defer`, where it can."""
    verify = case.config.verify
    if verify.sanitizer == "none":
        return
    reset(case)
    if defer and (deferred := _deferred(case)):
        defer(deferred)
    else:
        _judge(case.outcome, _findings(case), verify.strict)


def look_for_the_cause(case: Case) -> None:
    """For a case that is `incorrect` already."""
    if case.config.verify.sanitizer == "none":
        return
    initialize(case, case.current)  # it may have overwritten its inputs
    reset(case)
    findings = _findings(case)
    if findings.fault:
        case.outcome.message += f"\nThe sanitizer found {findings.fault}"
    for warning in findings.warnings:
        case.warn(warning)


def sanitize_on_host(case: Case) -> Findings:
    subject = case.plan.subject
    if not isinstance(subject, Launches):
        return Findings(obstacle=f"{subject.name} is not CUDA source", share=0)
    steps = [(launch, case.binaries[launch.build]) for launch in subject.launches]
    try:
        with case.cache.watch("the sanitizer's build, which is needed once on each machine"):
            library()
        with case.cache.watch("the sanitizer"):
            return sanitize(case.device, _watched(case), steps, case.config.verify.sanitizer_budget)
    except DeviceError:
        raise
    except (KernelbedError, MemoryError) as error:
        return _obstructed(error)


def _findings(case: Case) -> Findings:
    if case.config.verify.sanitizer == "host":
        return sanitize_on_host(case)
    program = find_compute_sanitizer(case.device.facts)
    with case.cache.watch("compute-sanitizer"):
        return compute_sanitize(program, case.device, case.plan.subject, case.binaries, case.tensors)


def _deferred(case: Case) -> Deferred | None:
    """Between several launches, a launcher's too, the sanitizer needs the device."""
    subject, verify, tensors = case.plan.subject, case.config.verify, _watched(case)
    if verify.sanitizer != "host" or not isinstance(subject, Launches) or not case.blob_folder:
        return None
    launch, *others = subject.launches
    if others or launch.build.is_launcher:
        return None
    binary = case.binaries[launch.build]
    checksums = {each.ref: checksum(case.device, each.ref) for each in tensors.values() if not each.is_unwritten}
    if not (snapshot := case.cache.snapshots.take(launch, binary, checksums, case.blob_folder)):
        return None
    limits = verify.sanitizer_budget, verify.timeout_s
    return Deferred(snapshot, tensors, (launch, binary), *limits, verify.strict, frozenset(case.measured))


def _watched(case: Case) -> dict[str, Watched]:
    return {
        name: Watched(
            case.tensors[name],
            is_input=tensor.role == "input",
            is_result=name in case.plan.outputs,
            # Elements that share a byte are written by reading it first.
            is_unwritten=tensor.role != "input" and is_poisoned(case, name) and tensor.spec.dtype.bits >= 8,
        )
        for name, tensor in case.plan.all_tensors.items()
    }


def _obstructed(error: Exception) -> Findings:
    cause = re.sub(r"^device=host:? | Run this kernel on a GPU.$", "", str(error).partition("\n")[0])
    return Findings(obstacle=re.sub("^runs kernels on the CPU, and ", "", cause), share=0)


def _judge(outcome: Outcome, findings: Findings, is_strict: bool) -> None:
    """As the first of the thorough checks, it comes before whatever the others have put in the outcome."""
    outcome.warnings[:] = dict.fromkeys([*findings.warnings, *outcome.warnings])
    if cause := findings.fault or (findings.warnings[0] if findings.warnings and is_strict else ""):
        outcome.status, outcome.message = Status.INCORRECT, cause
        return
    outcome.metrics["sanitized"] = findings.share
    if findings.obstacle and not outcome.status.failed:
        note = f"the sanitizer could not check it: {findings.obstacle}"
        outcome.message = "; ".join(filter(None, [outcome.message, note]))
