"""Stage: check what the last timed launch wrote."""

from pipeline.stages.case import Case
from pipeline.stages.verify import verify_last_timed


def recheck(case: Case) -> None:
    if case.launches > case.checked_launches and not case.has_failed:
        verify_last_timed(case)
