"""Stage: time the kernel, beside cuBLAS if it is a GEMM."""

from dataclasses import asdict, replace

from pipeline.config.schema import TimingConfig
from pipeline.device.protocol import launches_block
from pipeline.errors import NotSupported
from pipeline.measure.peaks import peak_flops
from pipeline.measure.statistics import estimate, is_steady
from pipeline.measure.timing import Contender, Sampling
from pipeline.operations.gemm import cublas
from pipeline.operations.gemm.reference import dense_problem, expand_on_device
from pipeline.stages.case import Case
from pipeline.stages.initialize import reset, restore


def time_kernel(case: Case) -> None:
    timing = case.config.timing
    if not timing.enabled or timing.mode == "once" or case.has_failed:
        return

    def launch() -> None:
        case.launch()
        case.launches += 1

    ours = Contender(launch, restore=lambda: restore(case), reset=lambda: reset(case))
    samples, *peers = case.kept.timer.race([ours, *_baseline(case)], _sampling(timing))
    found = estimate(samples)
    case.outcome.samples["samples_ms"] = samples
    case.outcome.metrics |= {
        "time_ms": found.median,
        "time_ms_low": found.low,
        "time_ms_high": found.high,
        "time_spread": found.spread,
    }
    case.outcome.timing |= {"mode": timing.mode, "steady": is_steady(samples, timing.precision), "clock": "host"}
    for theirs in peers:
        their_ms = estimate(theirs).median
        case.outcome.samples["cublas_samples_ms"] = theirs
        case.outcome.metrics |= {"cublas_time_ms": their_ms, "cublas_ratio": their_ms / found.median}
    if case.device.facts.is_gpu:
        _report_conditions(case)
        _report_throughput(case, found.median / 1e3)


def _sampling(timing: TimingConfig) -> Sampling:
    most = timing.samples or timing.max_samples
    least = timing.samples or min(timing.min_samples, most)
    return Sampling(timing.mode, timing.warmup, least, most, timing.precision, timing.budget_s, timing.sustain_s)


def _baseline(case: Case) -> list[Contender]:
    gemm, config = case.plan.gemm, case.config
    if not gemm or not config.timing.baseline or not case.device.facts.is_gpu or config.kernel.builtin == "cublas":
        return []
    problem = dense_problem(gemm)
    if problem.c and problem.c.name in case.data.copies and problem.c.name == gemm.d.name:
        problem = replace(problem, c=replace(problem.c, name=f"{problem.c.name} initial"))
    try:
        if reason := cublas.obstacle(problem, case.device.facts):
            raise NotSupported(reason)
        if missing := cublas.absence():
            case.warn(missing)
            raise NotSupported(missing)
        tensors = {**case.tensors, **{f"{name} initial": copy for name, copy in case.data.copies.items()}}
        tensors[problem.d.name] = case.allocations.add_tensor(problem.d)
        if gemm.e:
            tensors[problem.a.name] = case.allocations.add_tensor(problem.a)
            expand_on_device(case.device, gemm, tensors)
        work = case.kept.fastest_cublas(problem, tensors, config.timing)
    except NotSupported as reason:
        case.outcome.timing["cublas"] = f"not_supported: {reason}"
        return []
    case.outcome.timing["cublas"] = f"cuBLASLt {cublas.version()}"
    return [Contender(work)]


def _report_conditions(case: Case) -> None:
    if reading := case.kept.telemetry.read():
        case.outcome.timing |= asdict(reading)
        case.report("throttled", bool(reading.throttle_reasons))
        if reading.throttle_reasons:
            case.warn(f"The GPU was throttled while it was timed ({reading.throttle_reasons}).")
    if launches_block():
        case.warn("CUDA_LAUNCH_BLOCKING is set, so the times include the cost of launching.")
    case.outcome.timing["clock"] = "gpu events"
    case.report("time_overhead_ms", case.kept.timer.overhead_ms(case.config.timing.mode))


def _report_throughput(case: Case, seconds: float) -> None:
    plan, facts, shares = case.plan, case.device.facts, []
    if plan.flops:
        case.outcome.metrics |= {"flops": plan.flops, "tflops": plan.flops / seconds / 1e12}
        inputs = [tensor.spec.dtype for tensor in plan.tensors.values() if tensor.role in ("input", "inout")]
        types = [plan.gemm.a.dtype] if plan.gemm else [each for each in inputs if not each.is_integer] or inputs
        if types and (peak := peak_flops(facts, min(types, key=lambda dtype: dtype.bits))):
            peak *= 2 if plan.gemm and plan.gemm.e else 1
            case.report("peak_tflops", peak / 1e12)
            shares.append(plan.flops / seconds / peak)
    if plan.bytes:
        case.outcome.metrics |= {"bytes": plan.bytes, "gbps": plan.bytes / seconds / 1e9}
        if facts.bandwidth:
            case.report("peak_gbps", facts.bandwidth / 1e9)
            shares.append(plan.bytes / seconds / facts.bandwidth)
    if shares:
        case.report("peak_share", max(shares))
