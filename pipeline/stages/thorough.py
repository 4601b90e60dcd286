"""The thorough checks of a case that has passed: the sanitizer, other poison, then other data.

They come after its stages, so what is timed and stored does not depend on them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pipeline.errors import CaseError, ConfigError, DeviceError, NotSupported, Status
from pipeline.measure.timing import nothing
from pipeline.results.record import Outcome
from pipeline.stages.budget import affordable
from pipeline.stages.case import Case
from pipeline.stages.expect import compute_expectations
from pipeline.stages.initialize import initialize, reset
from pipeline.stages.launch import bind_subject
from pipeline.stages.sanitize import Defer, check_with_sanitizer
from pipeline.stages.verify import launch_and_verify
from pipeline.tensor.poison import GREATEST, LEAST
from pipeline.verify.extra_data import ExtraData, extra_data
from pipeline.verify.passes import Pass
from pipeline.verify.reference import Expectation

# With verify.thorough=auto, the extra data stops after this many elements.
_MOST_ELEMENTS = 2**27
_POISON_ADVICE = (
    "It was right while unwritten memory and guard bands held another poison, such as a NaN that fmaxf drops. "
    "So it reads outside a tensor, or reads an output or workspace before writing it."
)


def check_thoroughly(case: Case, should_it_die: Callable[[Outcome], None], defer: Defer | None) -> None:
    """`should_it_die` is told what the outcome is, should the kernel hang or end the process on the next data."""
    check_with_sanitizer(case, defer)
    if case.has_failed:
        return
    for variant, name in ((GREATEST, "greatest_poison"), (LEAST, "least_poison")):
        _run(trial := _trial(case), replace(case.current, name=name, poison=variant))
        if trial.has_failed:
            return _adopt_failure(case, trial, _POISON_ADVICE)
    _try_extra_data(case, should_it_die)


def _try_extra_data(case: Case, should_it_die: Callable[[Outcome], None]) -> None:
    checks = tuple(check for check in case.current.checks if getattr(check.reference, "takes_any_data", False))
    if not checks and not case.current.user_check:
        return
    expected = [each for check, each in case.expectations if check in checks]
    depths = {each.tensor: each.depth for each in expected}
    automatic = {case.tensors[name].spec: fill for name, fill in case.current.automatic.items()}
    gives_integers = any(case.tensors[name].spec.dtype.is_integer for name in case.plan.outputs)
    every = list(extra_data(automatic, max(depths.values(), default=0), gives_integers))
    chosen = every if case.config.verify.thorough == "all" else list(affordable(case, every, expected, _MOST_ELEMENTS))
    if left_out := len(every) - len(chosen):
        case.note(f"{left_out} of {len(every)} kinds of extra data were left out for size; see verify.thorough")
    case.cache.trim()

    shown: set[str] = set()
    for data in (data for data in chosen if data.family not in shown):
        fills = {**case.current.fills, **data.fills}
        this = replace(case.current, name=data.name, fills=fills, checks=checks, depths=depths)
        only_warns = not case.config.verify.strict and (data.is_extreme or _has_own_tolerance(case))
        if only_warns:
            warning = _fragile(data, "the kernel hung or crashed")
            should_it_die(replace(case.outcome, warnings=[*case.outcome.warnings, warning]))
        try:
            _run(trial := _trial(case, not only_warns), this, expected if data.keeps_scale else ())
        except (ConfigError, NotSupported, MemoryError):  # the reference does not take this data
            continue
        except CaseError as fault:
            case.cache.is_broken = isinstance(fault, DeviceError)
            if trial.launch is nothing:  # it was a reference kernel's
                return
            if only_warns:
                case.warn(_fragile(data, str(fault).splitlines()[0]))
            else:
                case.outcome.status, case.outcome.message = fault.status, f"{fault}\n{_advice(data)}"
            return
        finally:
            case.cache.trim()
        if trial.has_failed and not only_warns:
            return _adopt_failure(case, trial, _advice(data))
        if trial.has_failed:
            lines = trial.outcome.message.splitlines()
            example = next((f", as {line}" for line in lines if ": expected " in line), "")
            case.warn(_fragile(data, lines[0].partition(" (")[0] + example))
            shown |= {data.family} - {""}


def _trial(case: Case, stores_evidence: bool = True) -> Case:
    """The same kernel and memory, with an outcome of its own: the errors on other data are not the case's."""
    folder = case.blob_folder if stores_evidence else None
    return Case(case.plan, case.binaries, case.cache, folder, tensors=case.tensors)


def _run(trial: Case, this: Pass, scales: Sequence[Expectation] = ()) -> None:
    """An output's absolute allowance is no less than in `scales`."""
    initialize(trial, this)
    compute_expectations(trial)
    for at, (check, each) in enumerate(trial.expectations):
        atol = max(other.tolerance.atol for other in (each, *scales) if other.tensor == each.tensor)
        trial.expectations[at] = check, replace(each, tolerance=replace(each.tolerance, atol=atol))
    trial.launch = bind_subject(trial)
    reset(trial, this.poison)
    launch_and_verify(trial)


def _has_own_tolerance(case: Case) -> bool:
    """A check of floats alone is taken to hold one."""
    judged = case.current.user_check.judges() if case.current.user_check else ()
    is_rounded = judged and not any(case.tensors[name].spec.dtype.is_integer for name in judged)
    return bool(case.config.verify.tolerance or is_rounded)


def _advice(data: ExtraData) -> str:
    return (
        f"It is right on normal data, and wrong on {data.words}. To run on that: {data.overrides}\n"
        f"If the kernel is only meant for other data, say which in tensors.{next(iter(data.fills))}.init."
    )


def _fragile(data: ExtraData, finding: str) -> str:
    return f"fragile: on {data.words}, {finding}. To see it: {data.overrides}"


def _adopt_failure(case: Case, trial: Case, advice: str) -> None:
    case.outcome.status, case.outcome.message = Status.INCORRECT, f"{trial.outcome.message}\n{advice}"
    case.outcome.metrics |= {name: value for name, value in trial.outcome.metrics.items() if name != "deterministic"}
    for name, found in trial.outcome.verification.items():
        if not found.passed:
            earlier = case.outcome.verification.get(name, found)
            case.outcome.verification[name] = replace(found, parts=earlier.parts | found.parts, tensors=earlier.tensors)
