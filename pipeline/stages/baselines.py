"""Making the baselines ready to race. Each is a case of its own, which shares the kernel's inputs."""

from dataclasses import replace
from functools import partial

from pipeline.errors import NotInstalled, NotSupported, Status
from pipeline.measure.timing import Contender
from pipeline.operations.protocol import Baseline
from pipeline.results.columns import baseline_columns
from pipeline.stages.case import Case
from pipeline.stages.initialize import initialize, restore
from pipeline.stages.launch import bind_subject
from pipeline.stages.passes import check_launches, conclude


def prepare_baselines(case: Case) -> dict[str, Contender]:
    """Those that can run and were not found wrong."""
    ready = {}
    for baseline in case.plan.baselines:
        name, outcome = baseline.subject.name, case.outcome
        outcome.columns |= baseline_columns(name, baseline.title)
        try:
            rival = _as_case(case, baseline)
            status, note = _verdict(rival, baseline)
        except (NotSupported, MemoryError) as reason:
            status, note = Status.NOT_SUPPORTED, str(reason)
            if isinstance(reason, NotInstalled):
                case.warn(note)
        case.report(f"baselines.{name}.status", str(status))
        outcome.timing[f"baselines.{name}"] = f"{status}: {note}"
        if status.failed:
            case.warn(f"The baseline {baseline.title} is {status}, and gets no ratio: {note.splitlines()[0]}")
            initialize(case, case.current)  # it may have written to the inputs
        elif status.ran:
            outcome.timing[f"baselines.{name}"] = baseline.subject.describe()
            ready[name] = Contender(rival.launch, partial(restore, rival), partial(restore, rival))
    return ready


def _as_case(case: Case, baseline: Baseline) -> Case:
    fills = {**case.current.fills, **{tensor.spec.name: tensor.fill for tensor in baseline.subject.workspace}}
    this = replace(case.current, fills=fills, checks=baseline.checks if case.current.checks else ())
    plan = replace(case.plan, subject=baseline.subject, passes=(this,))
    rival = Case(plan, case.binaries, case.cache, blob_folder=None)
    inputs = {name: case.tensors[name] for name, tensor in plan.tensors.items() if tensor.role == "input"}
    own = {name: case.allocate(tensor.spec) for name, tensor in plan.all_tensors.items() if name not in inputs}
    rival.tensors = inputs | own
    initialize(rival, this, ready=inputs)
    rival.launch = bind_subject(rival)
    return rival


def _verdict(rival: Case, baseline: Baseline) -> tuple[Status, str]:
    """A sweep's variants share their data, so a baseline that passed is checked once for them all."""
    if baseline in rival.data.passed_baselines:
        return Status.PASSED, ""
    if rival.current.checks:
        check_launches(rival, repeats=1)
    if not rival.has_failed:
        conclude(rival)
    if rival.outcome.status == Status.PASSED:
        rival.data.passed_baselines.add(baseline)
    return rival.outcome.status, rival.outcome.message
