"""How a run tells its caller what is happening."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import Status

if TYPE_CHECKING:
    from pipeline.sweep.deadline import Wait
    from pipeline.sweep.space import Point


@dataclass(frozen=True, slots=True)
class Entry:
    """The little that a run remembers of each case."""

    case: str
    slot: str
    problem: str  # a hash: cases compete when they share it
    point: "Point"
    status: Status
    cause: str = ""  # the message's first line
    time_ms: float | None = None
    score: float | None = None  # by sweep.objective; less is better
    first_score: float | None = None  # set once a leader has run again
    is_resumed: bool = False  # an earlier run finished it
    config_error: str = ""
    awaits_thorough: bool = False  # it passed without the checks that a winner must have

    @property
    def can_win(self) -> bool:
        return self.status == Status.PASSED and self.score is not None

    @property
    def earliest_score(self) -> float | None:
        if not self.can_win:
            return None
        return self.score if self.first_score is None else self.first_score


class Observer:
    """Ignores everything; override what you need."""

    def recording(self, path: Path) -> None: ...

    def started(self, where: str, total: int | None) -> None:
        """`total` counts points, some of which may be skipped."""

    def skipped(self, reason: str) -> None:
        """A point that is no case."""

    def waiting(self, wait: "Wait") -> None:
        """Told about twice a second, however short the wait has been."""

    def finished(self, entry: Entry) -> None: ...

    def retimed(self, entry: Entry) -> None:
        """A leader's second run, which replaces its first."""

    def won(self, entry: Entry, config: Path) -> None: ...
