"""The `sweep` keys: which cases there are, and how they are run. docs/sweeps.md describes each."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """Either budget turns the search on. Each problem has the whole budget to itself."""

    cases: int | None = None
    seconds: float | None = None
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class SweepConfig:
    constraints: list[str] = field(default_factory=list)  # a point that breaks one is no case
    problems: str | None = None  # a CSV file, one problem a row
    paired: list[Any] = field(default_factory=list)  # swept keys that move in step: [a, b], or [[a, b], [c, d]]
    stop_on_failure: bool = False
    objective: str = "time_ms"  # the column that a winner has least of; with a leading -, most
    leaders: int = 3  # how many of each problem's best are timed again; 0 names no winner
    search: SearchConfig = field(default_factory=SearchConfig)
    launcher: Literal["local", "submitit", "ray"] = "local"
    batch_size: int = 200  # cases in one submitit job or Ray task
    jobs: int = 8  # batches submitted at a time
    submitit: dict[str, Any] = field(default_factory=dict)  # `cluster`, and AutoExecutor's parameters
    ray: dict[str, Any] = field(default_factory=dict)  # `address`, and a task's options
