"""Stage: check what the last timed launch wrote."""

from pipeline.stages.case import Case
from pipeline.stages.verify import verify


def recheck(case: Case) -> None:
    if case.launches > case.checked_launches and not case.has_failed:
        verify(case, after_timing=True)
