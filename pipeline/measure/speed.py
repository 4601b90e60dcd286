"""The instrument that times a subject, in turn with its baselines."""

from pipeline.config.schema import TimingConfig
from pipeline.device.protocol import DeviceFacts, launches_block
from pipeline.errors import NotSupported
from pipeline.measure.instrument import Trial
from pipeline.measure.peaks import Workload, peak_flops
from pipeline.measure.statistics import estimate, is_steady
from pipeline.measure.timing import Sampling
from pipeline.results.columns import SPEED
from pipeline.results.record import Value

# A long kernel has little need of the finer clock, so it gets few runs.
_MOST_TRACED, _TRACED_MS = 60, 3
_HOST_BUDGET_S = 0.02


class Speed:
    columns = tuple(SPEED.values())

    def measure(self, trial: Trial) -> dict[str, Value]:
        timing, outcome = trial.config.timing, trial.outcome
        if not timing.enabled or timing.mode == "once":
            return {}
        sampling = _sampling(timing, trial.device.facts)
        samples, *peers = trial.timer.race([trial.subject, *trial.baselines.values()], sampling)
        found = estimate(samples)
        outcome.samples["samples_ms"] = samples
        outcome.timing |= {"mode": timing.mode, "steady": is_steady(samples, timing.precision), "clock": "host"}
        metrics: dict[str, Value] = {"time_ms": found.median, "time_ms_low": found.low, "time_ms_high": found.high}
        metrics["time_spread"] = found.spread
        for name, theirs in zip(trial.baselines, peers, strict=True):
            outcome.samples[f"baselines.{name}.samples_ms"] = theirs
            their_ms = metrics[f"baselines.{name}.time_ms"] = estimate(theirs).median
            metrics[f"baselines.{name}.ratio"] = their_ms / found.median
        if trial.device.facts.is_gpu:
            metrics |= _conditions(trial) | throughput(trial.workload, trial.device.facts, found.median / 1e3)
            metrics |= _kernel_time(trial, found.median) if timing.kernel_time else {}
        return metrics


def throughput(workload: Workload, facts: DeviceFacts, seconds: float) -> dict[str, Value]:
    metrics: dict[str, Value] = {}
    shares = {}
    if workload.flops:
        metrics |= {"flops": workload.flops, "tflops": workload.flops / seconds / 1e12}
        if peak := peak_flops(facts, workload):
            metrics["peak_tflops"], shares["arithmetic"] = peak / 1e12, workload.flops / seconds / peak
    if workload.bytes:
        metrics |= {"bytes": workload.bytes, "gbps": workload.bytes / seconds / 1e9}
        if peak := facts.bandwidth:
            metrics["peak_gbps"], shares["bandwidth"] = peak / 1e9, workload.bytes / seconds / peak
    if workload.flops and "arithmetic" not in shares:  # that limit may be the nearer one
        return metrics | {f"{limit}_share": share for limit, share in shares.items()}
    if shares:
        metrics |= {"peak_share": max(shares.values()), "peak_limit": max(shares, key=shares.__getitem__)}
    return metrics


def _sampling(timing: TimingConfig, facts: DeviceFacts) -> Sampling:
    most = timing.samples or timing.max_samples
    least = timing.samples or min(timing.min_samples, most)
    # The host's times seldom settle, and say nothing of a GPU's: they are not worth the wait unless it is asked for.
    budget_s = timing.budget_s if facts.is_gpu or timing.budget_s != TimingConfig.budget_s else _HOST_BUDGET_S
    return Sampling(timing.mode, timing.warmup, least, most, timing.precision, budget_s, timing.sustain_s)


def _kernel_time(trial: Trial, time_ms: float) -> dict[str, Value]:
    from pipeline.measure.kernel_time import busy_ms, traced_runs

    count = max(1, min(trial.config.timing.samples or _MOST_TRACED, _MOST_TRACED, int(_TRACED_MS / time_ms)))
    try:
        if not (runs := traced_runs(trial, count)):
            raise NotSupported("CUPTI recorded nothing")
    except NotSupported as cause:
        trial.outcome.timing["kernel_time"] = f"not measured: {cause}"
        return {}
    samples = trial.outcome.samples["kernel_samples_ms"] = [busy_ms(run) for run in runs]
    return {"kernel_time_ms": estimate(samples).median, "launches": len(runs[-1])}


def _conditions(trial: Trial) -> dict[str, Value]:
    outcome, metrics = trial.outcome, dict[str, Value]()
    readings = trial.timer.telemetry.read()
    outcome.timing |= readings
    if (reasons := readings.get("throttle_reasons")) is not None:
        metrics["throttled"] = bool(reasons)
    if reasons:
        outcome.warnings.append(f"The GPU was throttled while it was timed ({reasons}).")
    if launches_block():
        outcome.warnings.append("CUDA_LAUNCH_BLOCKING is set, so the times include the cost of launching.")
    racers = {"time_ms": trial.subject} | {f"baselines.{name}.time_ms": each for name, each in trial.baselines.items()}
    for column, contender in racers.items():
        if contender.obstacle:
            outcome.warnings.append(f"{column} includes {contender.obstacle}")
    outcome.timing["clock"] = "gpu events"
    return metrics | {"time_overhead_ms": trial.timer.overhead_ms(trial.config.timing.mode)}
