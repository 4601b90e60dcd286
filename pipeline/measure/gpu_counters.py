"""Counters on a GPU: the hardware's own, and samples of where its warps are."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pipeline.device.cuda import pc_sampling
from pipeline.device.cuda.range_profiler import Catalogue, schedule
from pipeline.errors import ConfigError, NotSupported, suggestion
from pipeline.measure.diagnosis import STALLS, Costs, Counts
from pipeline.measure.instrument import Trial
from pipeline.measure.kernel_time import busy_ms, traced_runs

_OF_ACTIVE, _OF_ELAPSED = ".avg.pct_of_peak_sustained_active", ".avg.pct_of_peak_sustained_elapsed"
SUMS = {"instructions": "smsp__inst_executed.sum", "dram_bytes": "dram__bytes.sum"}
PERCENTAGES = {
    "l2_hit_rate": "lts__t_sector_hit_rate.pct",
    "tensor_active": f"sm__pipe_tensor_cycles_active{_OF_ACTIVE}",
    "achieved_occupancy": f"sm__warps_active{_OF_ACTIVE}",
    "busy.dram": f"dram__bytes{_OF_ELAPSED}",
    "busy.l2": f"lts__t_sectors{_OF_ELAPSED}",
    "busy.l1": f"l1tex__data_pipe_lsu_wavefronts{_OF_ELAPSED}",
    "busy.tensor": f"sm__pipe_tensor_cycles_active{_OF_ELAPSED}",
    "busy.fp64": f"sm__inst_executed_pipe_fp64{_OF_ELAPSED}",
    "busy.alu": f"sm__inst_executed_pipe_alu{_OF_ELAPSED}",
    "busy.special": f"sm__inst_executed_pipe_xu{_OF_ELAPSED}",
    "busy.issue": f"smsp__inst_executed{_OF_ELAPSED}",
}
_LANES, _WARPS = "smsp__thread_inst_executed.sum", "smsp__warps_active.sum"
_STALLED = {reason: f"smsp__warps_issue_stalled_{reason}.sum" for reason in STALLS}
_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"
_TURNS = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"
# Those with "sass" are worked out from the addresses, by code that CUPTI patches in. It patches no graph.
_OWN_TURNS = "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared.sum"
_SHARED_ACCESSES, _SHARED_BYTES = "smsp__sass_inst_executed_op_shared.sum", "smsp__sass_data_bytes_mem_shared.sum"
_BYTES_A_TURN = 128
_USED, _SECTORS = (
    "smsp__sass_data_bytes_mem_global_op_{}.sum",
    "smsp__sass_l1tex_t_sectors_pipe_lsu_mem_global_op_{}.sum",
)
_ACCESSES = {"load": ("ld", "ldgsts"), "store": ("st",)}
_DURATION = "gpu__time_duration.sum"
METRICS = (
    *(*SUMS.values(), *PERCENTAGES.values(), *_STALLED.values(), _LANES, _WARPS, _DURATION),
    *(_CONFLICTS, _TURNS, _OWN_TURNS, _SHARED_ACCESSES, _SHARED_BYTES),
    *(name.format(each) for name in (_USED, _SECTORS) for kinds in _ACCESSES.values() for each in kinds),
)
_COUNT_AND_PEAK = {
    name: (name.replace(_OF_ELAPSED, ".avg"), name.replace(_OF_ELAPSED, ".avg.peak_sustained_elapsed.per_second"))
    for name in PERCENTAGES.values()
    if name.endswith(_OF_ELAPSED)
}
_SAMPLED_MS, _MOST_SAMPLED_RUNS, _SAMPLES_AN_SM = 0.2, 10, 200


def count(trial: Trial, catalogue: Catalogue, cubins: Sequence[Path]) -> Counts:
    """Each replay starts as a timed sample does, with its tensors restored."""
    extra, work = trial.config.profile.metrics, trial.subject.run
    for name in extra:
        _check_name(catalogue, name)
    spans = list(chain(*traced_runs(trial, 1)))
    if not (kernels := [span for span in spans if span.kernel]):
        raise NotSupported("this launches no kernel")
    lines: Costs = {}
    with suppress(NotSupported):  # the counts stand without them
        lines = _time_by_line(trial, busy_ms(kernels), cubins) if cubins else {}
    # A graph's range lasts from one call of the host to the next, so its own shares of peak are far too low.
    rescaled = _COUNT_AND_PEAK if any(span.is_in_graph for span in kernels) else {}
    usual = (name for name in chain(METRICS, *rescaled.values()) if name in catalogue)
    names = tuple(dict.fromkeys([*usual, *extra]))
    prepare = trial.timer.preparation(trial.subject, trial.config.timing.mode, is_last=True)
    raw = combined(schedule(catalogue, names).collect(prepare, work, kernels))
    for share, (done, peak) in rescaled.items():
        if raw.get(peak):
            raw[share] = 100 * raw[done] / (raw[peak] * busy_ms(spans) / 1e3)
    counts = from_metrics(raw)
    counts.values |= {name: raw[name] for name in extra}
    counts.lines["time"] = lines
    return counts


def combined(kernels: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Over a run's kernels, counts add up. Rates and shares are averaged over time."""
    durations = [kernel[_DURATION] for kernel in kernels]

    def combine(name: str) -> float:
        values = [kernel[name] for kernel in kernels]
        if name.endswith((".sum", ".avg", ".min", ".max")):
            return sum(values)
        return sum(value * time for value, time in zip(values, durations, strict=True)) / sum(durations)

    return {name: combine(name) for name in kernels[0]}


def from_metrics(raw: Mapping[str, float]) -> Counts:
    """A chip may lack some."""
    values: dict[str, float] = {"bank_conflicts": _conflicts(raw)}
    for kind, accesses in _ACCESSES.items():
        used, sectors = (sum(raw.get(name.format(each), 0) for each in accesses) for name in (_USED, _SECTORS))
        if sectors:
            values[f"global_{kind}_efficiency"] = used / (32 * sectors)
    values |= {column: round(raw[name]) for column, name in SUMS.items() if name in raw}
    if values["instructions"]:
        values["warp_efficiency"] = raw[_LANES] / (32 * values["instructions"])
    # A ratio's parts may come from two replays, so it can pass 100%.
    values |= {column: min(raw[name] / 100, 1) for column, name in PERCENTAGES.items() if name in raw}
    stalled = {reason: raw[name] for reason, name in _STALLED.items() if name in raw}
    values |= {f"stalls.{reason}": min(cycles / max(raw[_WARPS], 1), 1) for reason, cycles in stalled.items()}
    return Counts(values, raw[_OWN_TURNS] or raw[_TURNS])


def _conflicts(raw: Mapping[str, float]) -> int:
    """The hardware also counts turns lost to the L1's other traffic, so it is held to what the addresses can cause."""
    needed = max(raw[_SHARED_ACCESSES], raw[_SHARED_BYTES] / _BYTES_A_TURN)
    return round(min(raw[_CONFLICTS], max(raw[_OWN_TURNS] - needed, 0) if raw[_OWN_TURNS] else math.inf))


def _check_name(catalogue: Catalogue, name: str) -> None:
    if name not in catalogue:
        base = name.partition(".")[0]
        if whole := catalogue.completions(base):
            usual = [each for each in whole if each.count(".") == 1]
            advice = suggestion(name, whole) if name != base else f"Add a suffix: {', '.join(usual or whole[:3])}."
        elif not (advice := suggestion(base, catalogue.bases)).startswith("Did"):
            advice = "`ncu --query-metrics` lists them."
        raise ConfigError(f"profile.metrics: this GPU has no metric {name}. {advice}")


def _time_by_line(trial: Trial, duration_ms: float, cubins: Sequence[Path]) -> Costs:
    runs = max(1, min(_MOST_SAMPLED_RUNS, int(_SAMPLED_MS / duration_ms)))
    period = int(runs * duration_ms * trial.device.facts.clock_hz / 1e3 / _SAMPLES_AN_SM).bit_length()
    prepare = trial.timer.preparation(trial.subject, trial.config.timing.mode)

    def repeat() -> None:
        for _ in range(runs):
            prepare()
            trial.subject.run()

    images = [path.read_bytes() for path in cubins]
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for sample, seen in pc_sampling.sample(repeat, period).items():
        if place := pc_sampling.source_line(images, sample):
            reasons[place][sample.reason] += seen
    total = sum(each.total() for each in reasons.values())
    return {place: (each.total(), _waiting(each, total)) for place, each in reasons.items() if each.total()}


def _waiting(reasons: Counter[str], total: int) -> str:
    reason = STALLS.get(reasons.most_common(1)[0][0])
    return f"{reasons.total() / total:.0%}" + (f", chiefly for {reason}" if reason else "")
