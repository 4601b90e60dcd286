"""The instrument that says why a kernel takes its time. docs/profiling.md defines each column."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.errors import NotSupported
from pipeline.measure.diagnosis import STALLS, UNITS, Counts, diagnose, limit
from pipeline.measure.instrument import Trial
from pipeline.results.columns import Column
from pipeline.results.record import Value

COLUMNS = (
    Column("counters.limit", "limit", "The unit that is near its peak, or latency", in_table=True),
    Column(
        "counters.bank_conflicts",
        "bank conflicts",
        "Extra turns of shared memory in one run",
        "count",
        "lower",
        True,
        "counters",
    ),
    Column(
        "counters.global_load_efficiency",
        "load efficiency",
        "The share of loaded sectors that is used",
        "share",
        "higher",
        True,
        "counters",
    ),
    Column(
        "counters.global_store_efficiency",
        "store efficiency",
        "The share of stored sectors that is used",
        "share",
        "higher",
        True,
        "counters",
    ),
    Column(
        "counters.warp_efficiency",
        "warp efficiency",
        "The share of a warp's lanes that is active",
        "share",
        "higher",
        True,
        "counters",
    ),
    Column(
        "counters.instructions", "instructions", "Executed by warps; PTX on the host", "count", "lower", line="counters"
    ),
    Column("counters.dram_bytes", "DRAM bytes", "Read from and written to DRAM", "count", "lower", line="hardware"),
    Column(
        "counters.l2_hit_rate",
        "L2 hit rate",
        "The share of sectors found in the L2",
        "share",
        "higher",
        line="hardware",
    ),
    Column(
        "counters.tensor_active",
        "tensor cores active",
        "The share of active cycles",
        "share",
        "higher",
        line="hardware",
    ),
    Column(
        "counters.achieved_occupancy",
        "achieved occupancy",
        "The share of an SM's warps in use",
        "share",
        "higher",
        line="hardware",
    ),
    *(
        Column(f"counters.busy.{unit}", f"{unit} busy", f"The share of peak reached by {words}", "share", "higher")
        for unit, words in UNITS.items()
    ),
    *(
        Column(
            f"counters.stalls.{reason}", reason, f"The share of warps' time spent waiting for {words}", "share", "lower"
        )
        for reason, words in STALLS.items()
    ),
    Column("counters.diagnosis", "diagnosis", "What the counters show", line="diagnosis", phrase="{}"),
)


class Counters:
    def __init__(self, cubins: Sequence[Path]) -> None:
        self._cubins = cubins  # to find source lines in
        self.columns = list(COLUMNS)

    def measure(self, trial: Trial) -> dict[str, Value]:
        try:
            with trial.timer.watch("the profiled run"):
                counts = self._on_gpu(trial) if trial.device.facts.is_gpu else self._on_host(trial)
        except NotSupported as cause:
            trial.outcome.warnings.append(f"profile: there are no counters, since {cause}.")
            return {}
        values: dict[str, Value | None] = {**counts.values, "limit": limit(counts), "diagnosis": diagnose(counts)}
        found = ((column.name, values.get(column.name.removeprefix("counters."))) for column in self.columns)
        return {name: value for name, value in found if value is not None}

    def _on_host(self, trial: Trial) -> Counts:
        from pipeline.measure.host_counters import count

        if trial.config.profile.metrics:
            trial.outcome.warnings.append("profile.metrics: these are a GPU's, so the host device leaves them out.")
        trial.subject.reset()
        return count(trial.subject.run)

    def _on_gpu(self, trial: Trial) -> Counts:
        from pipeline.device.cuda.range_profiler import catalogue_of
        from pipeline.measure.gpu_counters import count

        catalogue, extra = catalogue_of(trial.device.facts.ordinal), trial.config.profile.metrics
        counts = count(trial, catalogue, self._cubins)
        self.columns += [
            Column(f"counters.{name}", name, catalogue.describe(name), in_table=True, line="metrics") for name in extra
        ]
        return counts
