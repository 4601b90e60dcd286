"""Making the baselines ready to race. Each is a case of its own, which shares the kernel's inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from pipeline.device.protocol import Work
from pipeline.errors import CaseError, ConfigError, DeviceError, NotInstalled, Status
from pipeline.measure.timing import Contender
from pipeline.operations.protocol import Baseline
from pipeline.results.columns import baseline_columns, stand_in_column
from pipeline.stages.case import Case
from pipeline.stages.initialize import initialize
from pipeline.stages.launch import bind_subject, collect, contender_of
from pipeline.stages.passes import check_launches, conclude
from pipeline.stages.recheck import recheck
from pipeline.subjects.protocol import Unfit


@dataclass
class Rival:
    baseline: Baseline
    case: Case  # its own
    tested: Case  # the kernel's

    @property
    def name(self) -> str:
        return self.baseline.subject.name

    @property
    def is_fit(self) -> bool:
        return self.case.outcome.status in (Status.PASSED, Status.NOT_VERIFIED)

    @property
    def contender(self) -> Contender:
        plain = contender_of(self.case)
        return replace(plain, work=partial(self._attempt, plain.work), timed=partial(self._attempt, plain.timed))

    def prepare(self) -> None:
        self.tested.outcome.columns |= baseline_columns(self.name, self.baseline.title)
        if self.baseline.computes:
            self.tested.outcome.columns |= stand_in_column(self.name, self.baseline.title)
            self.tested.report(f"baselines.{self.name}.computes", self.baseline.computes)
        if isinstance(subject := self.baseline.subject, Unfit):
            self.case.outcome.status, self.case.outcome.message = subject.status, subject.message
        else:
            with self.tested.cache.watch.blaming(self.name), self._own_errors():
                self._check()
            if not self.is_fit:
                initialize(
                    self.tested, self.tested.current
                )  # the inputs may be overwritten, or hold another pass's data
        self._report()

    def conclude(self) -> None:
        """After the race. One that went wrong in it loses its time."""
        if self.is_fit and self.case.checked_launches:
            with self._own_errors():
                collect(self.case)
                recheck(self.case)
        if not self.is_fit:
            for column in (f"baselines.{self.name}.time_ms", f"baselines.{self.name}.ratio"):
                self.tested.outcome.metrics.pop(column, None)
                self.tested.measured.discard(column)
            self.tested.outcome.samples.pop(f"baselines.{self.name}.samples_ms", None)
            self._report()

    def _check(self) -> None:
        case, tested, baseline = self.case, self.tested, self.baseline
        case.plan.check(case.binaries)
        inputs = {name: tested.tensors[name] for name, tensor in case.plan.tensors.items() if tensor.role == "input"}
        own = {name: tested.allocate(each.spec) for name, each in case.plan.all_tensors.items() if name not in inputs}
        case.tensors = inputs | own
        initialize(case, case.plan.passes[-1], ready=inputs)
        case.launch = bind_subject(case)
        if baseline in case.data.passed_baselines:  # a sweep's variants share their data, so once does for all
            case.outcome.status = Status.PASSED
            return
        for this in case.plan.passes:
            if baseline.earlier_passes:
                initialize(case, this)
                case.launch = bind_subject(case)
            check_launches(case, repeats=1)
            if case.has_failed:
                return
        conclude(case, writes_outputs=not baseline.computes)
        if case.outcome.status == Status.PASSED:
            case.data.passed_baselines.add(baseline)
        elif tested.outcome.status == Status.PASSED:
            tested.warn(f"The baseline {baseline.title} is timed, but not_verified: {case.outcome.message}")

    def _attempt(self, work: Work | None) -> None:
        if work and self.is_fit:
            with self._own_errors():
                work()

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        outcome = self.case.outcome
        try:
            yield
        except DeviceError:
            raise  # the context is lost; the parent runs the case again without the baseline that is blamed
        except (CaseError, ConfigError, MemoryError) as error:
            other = Status.INVALID_PROBLEM if isinstance(error, ConfigError) else Status.NOT_SUPPORTED
            outcome.status, outcome.message = getattr(error, "status", other), str(error)
            if isinstance(error, NotInstalled) and self.name not in self.tested.config.baselines:
                self.tested.warn(str(error))

    def _report(self) -> None:
        status, message, key = self.case.outcome.status, self.case.outcome.message, f"baselines.{self.name}"
        self.tested.report(f"{key}.status", str(status))
        self.tested.outcome.timing[key] = self.baseline.subject.describe() if self.is_fit else f"{status}: {message}"
        if not self.is_fit:
            self.case.data.passed_baselines.discard(self.baseline)
            if status != Status.NOT_SUPPORTED or self.name in self.tested.config.baselines:
                cause = message.partition("\n")[0]
                self.tested.warn(f"The baseline {self.baseline.title} is {status}, and gets no ratio: {cause}")


def prepare_baselines(case: Case) -> list[Rival]:
    """Those that can run and were not found wrong."""
    rivals = [Rival(baseline, _as_case(case, baseline), case) for baseline in case.plan.baselines]
    for rival in rivals:
        rival.prepare()
    return [rival for rival in rivals if rival.is_fit]


def _as_case(case: Case, baseline: Baseline) -> Case:
    fills = {**case.current.fills, **{tensor.spec.name: tensor.fill for tensor in baseline.subject.workspace}}
    last = replace(case.current, fills=fills, checks=baseline.checks if case.current.checks else ())
    plan = replace(case.plan, subject=baseline.subject, passes=(*baseline.earlier_passes, last))
    rival = Case(plan, case.binaries, case.cache, blob_folder=None)
    rival.data = case.data
    return rival
