"""Stage: run the instruments, the user's first, then the timer, then those that could disturb it."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.measure.counters import Counters
from pipeline.measure.energy import Energy
from pipeline.measure.instrument import Instrument, Trial
from pipeline.measure.speed import Speed
from pipeline.stages.baselines import prepare_baselines
from pipeline.stages.case import Case
from pipeline.stages.initialize import is_poisoned
from pipeline.stages.launch import collect, contender_of
from pipeline.tensor.functions import load_function, users_code


def time_kernel(case: Case) -> None:
    if case.has_failed:
        return
    plan, timer, rivals = case.plan, case.cache.timer, prepare_baselines(case)
    peers = {rival.name: rival.contender for rival in rivals}
    trial = Trial(case.config, case.device, timer, case.tensors, plan.workload, contender_of(case), peers, case.outcome)
    for path, name in plan.instruments:
        _measure_with_own(case, trial, path, name)
    _measure(case, trial, Speed())
    for instrument in _profilers(case):
        _measure(case, trial, instrument)
    collect(case)
    for rival in rivals:
        rival.conclude()


def _profilers(case: Case) -> Iterator[Instrument]:
    plan, profile = case.plan, case.config.profile
    if profile.counters or profile.metrics:
        yield Counters([case.binaries[launch.build].code["cubin"] for launch in plan.subject.launches])
    if profile.energy:
        written = (name for name, each in plan.all_tensors.items() if each.role != "input" and not each.persistent)
        yield Energy(needs_restoring=not all(is_poisoned(case, name) for name in written))


def _measure_with_own(case: Case, trial: Trial, path: Path, name: str) -> None:
    with case.cache.users_python(f"the instrument {path.name}:{name}"):
        make = load_function(path, name, "instruments")
        with users_code(path, "instruments"):
            _measure(case, trial, make())


def _measure(case: Case, trial: Trial, instrument: Instrument) -> None:
    metrics = instrument.measure(trial)
    case.measured |= metrics.keys()
    case.outcome.metrics |= metrics
    case.outcome.columns |= {column.name: column for column in instrument.columns if column.name in metrics}
