"""The first of the thorough checks: races, stray accesses, and results that depend on memory never written."""

import re

from pipeline.device.host.interpreter import library
from pipeline.device.host.sanitizer import Watched
from pipeline.errors import DeviceError, KernelbedError
from pipeline.stages.case import Case
from pipeline.stages.initialize import initialize, is_poisoned, reset
from pipeline.subjects.cuda.launches import Launches
from pipeline.verify.compute_sanitizer import compute_sanitize, find_compute_sanitizer
from pipeline.verify.sanitizer import Findings, sanitize


def check_with_sanitizer(case: Case) -> None:
    """For a case that is `incorrect` already, it may find the cause."""
    if case.config.verify.sanitizer == "none":
        return
    if case.has_failed:  # it may have overwritten its inputs
        initialize(case, case.current)
    reset(case)
    findings = sanitize_on_host(case) if case.config.verify.sanitizer == "host" else _by_nvidia(case)
    if case.has_failed:
        case.outcome.message += "".join(f"\nThe sanitizer found {fault}" for fault in [findings.fault] if fault)
    elif findings.fault:
        case.fail(findings.fault)
    elif findings.warnings and case.config.verify.strict:
        case.fail(findings.warnings[0])
    elif findings.obstacle:
        case.note(f"the sanitizer could not check it: {findings.obstacle}")
    elif not findings.share:
        case.note("the sanitizer followed no block to its end; raise verify.sanitizer_budget")
    for warning in findings.warnings:
        case.warn(warning)
    if not case.has_failed:
        case.report("sanitized", findings.share)


def _by_nvidia(case: Case) -> Findings:
    program = find_compute_sanitizer(case.device.facts)
    with case.cache.watch("compute-sanitizer"):
        return compute_sanitize(program, case.device, case.plan.subject, case.binaries, case.tensors)


def sanitize_on_host(case: Case) -> Findings:
    subject = case.plan.subject
    if not isinstance(subject, Launches):
        return Findings(obstacle=f"{subject.name} is not CUDA source", share=0)
    tensors = {
        name: Watched(
            case.tensors[name],
            is_input=tensor.role == "input",
            is_result=name in case.plan.outputs,
            # Elements that share a byte are written by reading it first.
            is_unwritten=tensor.role != "input" and is_poisoned(case, name) and tensor.spec.dtype.bits >= 8,
        )
        for name, tensor in case.plan.all_tensors.items()
    }
    steps = [(launch, case.binaries[launch.build]) for launch in subject.launches]
    try:
        with case.cache.watch("the sanitizer's build, which is needed once on each machine"):
            library()
        with case.cache.watch("the sanitizer"):
            return sanitize(case.device, tensors, steps, case.config.verify.sanitizer_budget)
    except DeviceError:
        raise
    except (KernelbedError, MemoryError) as error:
        cause = re.sub(r"^device=host:? | Run this kernel on a GPU.$", "", str(error).partition("\n")[0])
        return Findings(obstacle=re.sub("^runs kernels on the CPU, and ", "", cause), share=0)
