"""Case statuses, and the errors that reach a user as a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum
from typing import ClassVar


class Status(StrEnum):
    PASSED = "passed"
    NOT_VERIFIED = "not_verified"
    INCORRECT = "incorrect"
    NOT_SUPPORTED = "not_supported"
    INVALID_PROBLEM = "invalid_problem"
    COMPILE_ERROR = "compile_error"
    RUNTIME_ERROR = "runtime_error"
    TIMEOUT = "timeout"

    @property
    def failed(self) -> bool:
        return self in (Status.INCORRECT, Status.COMPILE_ERROR, Status.RUNTIME_ERROR, Status.TIMEOUT)

    @property
    def ran(self) -> bool:
        return self in (Status.PASSED, Status.NOT_VERIFIED, Status.INCORRECT)


class KernelbedError(Exception):
    """Its message is complete: the cause and the remedy."""


class ConfigError(KernelbedError):
    """A bad command, config or input file. The message starts with the key or file at fault."""


class CaseError(KernelbedError):
    """Ends one case with a status; the run goes on."""

    status: ClassVar[Status]


class NotSupported(CaseError):
    status = Status.NOT_SUPPORTED


class NotInstalled(NotSupported):
    """For want of a library, which the message says how to get."""


class InvalidProblem(CaseError):
    status = Status.INVALID_PROBLEM


class CompileError(CaseError):
    status = Status.COMPILE_ERROR


class DeviceError(CaseError):
    """A fault on the device. Its context may be unusable afterwards."""

    status = Status.RUNTIME_ERROR


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them when none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from: {', '.join(by_lower_case.values())}." if by_lower_case else "There are none to choose from."


def how_to_install(extra: str) -> str:
    return f'In a clone of kernelbed, run: pip install ".[{extra}]"'
