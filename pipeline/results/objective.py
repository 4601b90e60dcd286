"""What makes one of a problem's cases the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.errors import ConfigError, suggestion
from pipeline.results.columns import OLD_NAMES, RESOURCES

# One case may lack these while the next has them.
_OCCASIONAL = ("baselines.", "counters.global_", *OLD_NAMES.values(), *RESOURCES)
_REMEDIES = {
    ("counters.",): "Add profile=counters.",
    ("energy_j", "power_w"): "Add profile=energy.",
    ("tflops", "gbps"): "It needs a GPU, and timing.flops or timing.bytes.",
    ("kernel_time_ms",): "It needs a GPU, and timing.",
}


@dataclass(frozen=True)
class Objective:
    text: str = "time_ms"  # a column to minimise; with a leading -, to maximise

    @property
    def column(self) -> str:
        return self.text.removeprefix("-")

    @property
    def first_column(self) -> str:
        """Holds what a leader had in its first run."""
        return f"first_{self.column}"

    @property
    def is_time(self) -> bool:
        return self == Objective()

    @property
    def words(self) -> str:
        return "the fastest" if self.is_time else f"the {'most' if self.text[:1] == '-' else 'least'} {self.column}"

    def score(self, value: object) -> float | None:
        """Less is better. None for what is no number."""
        if not isinstance(value, int | float) or value != value:
            return None
        return -float(value) if self.text.startswith("-") else float(value)


def refuse_unknown_objective(objective: Objective, values: Mapping[str, object], warnings: Sequence[str]) -> None:
    """From a run's first case that passes, since an instrument or a stage may add any column."""
    name, numbers = objective.column, [name for name, value in values.items() if objective.score(value) is not None]
    if objective.is_time or name in numbers or (name not in values and name.startswith(_OCCASIONAL)):
        return
    advice = [warning for warning in warnings if warning.startswith("profile:")]
    advice += [f"Did you mean {each}?" for each in numbers if each.endswith(f".{name}")]
    if not any(each.startswith("counters.") for each in numbers) or not name.startswith("counters."):
        advice += [remedy for names, remedy in _REMEDIES.items() if name.startswith(names)]
    advice.append(suggestion(name, numbers))
    raise ConfigError(f"sweep.objective: the cases have no number in a column {name}. {advice[0]}")
