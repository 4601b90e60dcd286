"""Binding a subject to its memory, and launching it."""

from functools import partial

from pipeline.device.protocol import Work
from pipeline.stages.case import Case
from pipeline.subjects.protocol import Site


def bind_subject(case: Case) -> Work:
    fastest = partial(case.cache.timer.fastest, case.config.timing.mode if case.config.timing.enabled else "once")
    return case.plan.subject.bind(Site(case.device, case.tensors, case.allocate, case.binaries, fastest))


def launch(case: Case) -> None:
    with case.cache.watch():
        case.launch()
        case.device.synchronize()
    case.launches += 1
