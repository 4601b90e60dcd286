"""Stage: run the kernel on each pass's data, and check every launch."""

from pipeline.errors import Status
from pipeline.measure.resources import resources
from pipeline.stages.case import Case
from pipeline.stages.expect import compute_expectations
from pipeline.stages.initialize import initialize, reset, restore
from pipeline.stages.launch import bind_subject
from pipeline.stages.verify import launch_and_verify


def run_passes(case: Case) -> None:
    repeats = 1 if case.config.timing.mode == "once" else case.config.verify.repeats
    for this in case.plan.passes:
        initialize(case, this)
        case.launch = bind_subject(case)  # after the data, since a constant may be a tensor's contents
        case.outcome.metrics |= resources(case.device, case.plan.subject.launches, case.binaries)
        check_launches(case, repeats)
        if case.has_failed:
            return
    conclude(case)


def check_launches(case: Case, repeats: int) -> None:
    restore(case)  # a library tries its candidates as it binds
    compute_expectations(case)
    # An integer has no NaN: only a second, different poison shows that an element was never written.
    for left in reversed(range(repeats)):
        reset(case, variant=left % 2)
        launch_and_verify(case)
        if case.has_failed:
            return


def conclude(case: Case, writes_outputs: bool = True) -> None:
    checked = {expectation.tensor for _, expectation in case.expectations} | {*case.judged}
    unchecked = [name for name in case.plan.outputs if writes_outputs and name not in checked]
    if checked and not unchecked:
        case.outcome.status = Status.PASSED
        if partly := checked - {*case.judged} - {each.tensor for _, each in case.expectations if not each.region}:
            case.outcome.message = f"only verify.region of {', '.join(sorted(partly))} was checked"
    elif checked:
        case.outcome.message = f"{', '.join(unchecked)} had no reference. Give one, or set role: workspace."
    else:
        refusals = [f"the {name} reference is not_supported: {reason}" for name, reason in case.unsupported.items()]
        case.outcome.message = "; ".join(refusals) or case.current.unverified
