"""The first of the thorough checks: races, stray accesses, and results that depend on memory never written."""

from pipeline.device.host.sanitizer import Watched
from pipeline.errors import DeviceError, KernelbedError, NotSupported
from pipeline.stages.case import Case
from pipeline.stages.initialize import initialize, is_poisoned, reset
from pipeline.subjects.cuda.launches import Launches
from pipeline.verify.sanitizer import Findings, sanitize

BUDGET = 12_000_000


def check_with_sanitizer(case: Case) -> None:
    """For a case that is `incorrect` already, it may find the cause."""
    try:
        with case.cache.watch("the sanitizer"):
            findings = _on_host(case)
    except DeviceError:
        raise
    except (KernelbedError, MemoryError) as error:
        findings = Findings(obstacle=str(error).splitlines()[0], share=0)
    if case.has_failed:
        case.outcome.message += "".join(f"\nThe sanitizer found {fault}" for fault in [findings.fault] if fault)
    elif findings.fault:
        case.fail(findings.fault)
    elif findings.warnings and case.config.verify.strict:
        case.fail(findings.warnings[0])
    elif findings.obstacle:
        case.note(f"the sanitizer could not check it: {findings.obstacle}")
    for warning in findings.warnings:
        case.warn(warning)
    if not case.has_failed:
        case.report("sanitized", findings.share)


def _on_host(case: Case) -> Findings:
    subject = case.plan.subject
    if not isinstance(subject, Launches):
        raise NotSupported(f"{subject.name} is not CUDA source")
    if case.has_failed:  # it may have overwritten its inputs
        initialize(case, case.current)
    reset(case)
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
    return sanitize(case.device, tensors, steps, BUDGET)
