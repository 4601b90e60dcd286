"""Binding a subject to its memory, and launching it."""

from functools import partial

from pipeline.device.protocol import Work
from pipeline.measure.timing import Contender
from pipeline.stages.case import Case
from pipeline.stages.initialize import initialize, reset, restore
from pipeline.subjects.protocol import Site, Staged


def bind_subject(case: Case) -> Work:
    cache, timing, key = case.cache, case.config.timing, (case.plan.subject, *case.tensors.values())
    if key in cache.staged:
        return cache.staged[key]
    fastest = partial(cache.timer.fastest, timing.mode if timing.enabled else "once")
    compiling = partial(cache.users_python, compiles=True)
    work = case.plan.subject.bind(
        Site(case.device, case.tensors, case.allocate, case.binaries, fastest, compiling, cache.watch)
    )
    if isinstance(work, Staged):
        cache.staged[key] = work
        initialize(case, case.current)  # staging ran it
    return work


def contender_of(case: Case) -> Contender:
    def counted(work: Work) -> None:
        work()
        case.launches += 1

    work = case.launch
    timed, obstacle = (work.run, work.obstacle) if isinstance(work, Staged) else (work, "")
    return Contender(
        partial(counted, work), partial(restore, case), partial(reset, case), partial(counted, timed), obstacle
    )


def collect(case: Case) -> None:
    """Finishes the last timed launch."""
    if isinstance(case.launch, Staged):
        case.launch.collect()
