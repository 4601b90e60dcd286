"""A Python subject's time, less the fixed cost, against CUPTI's duration of its one kernel. Needs a GPU and PyTorch."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from torch.profiler import ProfilerActivity, profile

from pipeline.compiler.compile import compile_kernel
from pipeline.config.request import load_request
from pipeline.device.discovery import find_devices, open_device
from pipeline.operations.plan import plan_case
from pipeline.resources import CONF, KERNELS
from pipeline.results.record import Value
from pipeline.stages.bench import Bench

SAMPLES = 100
EXAMPLES = KERNELS / "examples"
FUNCTIONS = """
import cupy, torch
_swiglu = cupy.ElementwiseKernel("T g, T u", "T y", "y = g / (1 + exp(-g)) * u", "cupy_swiglu")
def with_cupy(gate, up, y): _swiglu(gate, up, y)
def product(A, B, D): torch.matmul(A, B, out=D)
"""
NORM = """
problem: {rows: 1, cols: 4096, eps: 1e-6}
tensors:
  x: {dtype: bf16, extent: [rows, cols]}
  weight: {dtype: bf16, extent: [cols]}
  y: {dtype: bf16, extent: [rows, cols], role: output}
kernel: {python: "", arrays: torch, params: {warps: 8}}
"""
GEMM = """
problem: {n: 1}
tensors:
  A: {dtype: bf16, extent: [n, n]}
  B: {dtype: bf16, extent: [n, n], layout: column_major}
  D: {dtype: bf16, extent: [n, n], role: output}
kernel: {python: "functions.py:product", arrays: torch}
verify: {gemm: {a: A, b: B, d: D}}
"""


def subjects(folder: Path) -> list[tuple[str, str, Path, list[str]]]:
    """A title, a pattern for the kernel's name, an experiment and its overrides."""
    for name, text in (("functions.py", FUNCTIONS), ("norm.yaml", NORM), ("gemm.yaml", GEMM)):
        (folder / name).write_text(text)
    swiglu, norm = CONF / "experiment" / "swiglu_triton.yaml", folder / "norm.yaml"
    cupy = [f"kernel.python={folder}/functions.py:with_cupy", "kernel.arrays=cupy"]
    cupy += [f"tensors.{name}.dtype=f32" for name in ("gate", "up", "y")]
    listed = [("CuPy SwiGLU", "cupy_swiglu", swiglu, [*cupy, f"problem.n={n}"]) for n in (2**12, 2**24)]
    for rows in (32, 2048, 32768):
        size = f"problem.rows={rows}"
        listed.append(("CUDA RMSNorm, as a control", "rmsnorm", CONF / "experiment" / "rmsnorm.yaml", [size]))
        for title, pattern, function in (
            ("Triton RMSNorm", "_rmsnorm", "rmsnorm_triton.py:rmsnorm"),
            ("torch.compile RMSNorm", "triton_", "rmsnorm.py:compiled"),
            ("torch RMSNorm", "_norm", "rmsnorm.py:fused"),
        ):
            listed.append((title, pattern, norm, [f"kernel.python={EXAMPLES / function}", size]))
    return listed + [("torch.matmul", "nvjet|xmma", folder / "gemm.yaml", [f"problem.n={n}"]) for n in (512, 2048)]


def main(folder: Path) -> None:
    facts = find_devices("cuda").devices[0]
    bench = Bench(device := open_device(facts))
    rows = []
    for title, pattern, file, words in subjects(folder):
        common = [f"timing.samples={SAMPLES}", "timing.baseline=false", "verify.enabled=false", "output.tensors=none"]
        config = load_request(
            file, [*words, *common, *(["~baselines"] if "baselines" in file.read_text() else [])]
        ).base
        plan = plan_case(config, facts)
        binaries = {build: compile_kernel(build, facts) for build in plan.builds}
        rows.append((f"{title} {words[-1][8:]}", pattern, plan, binaries, bench.run(plan, binaries, folder).metrics))
    print(f"{facts.name}, cold L2, medians of {SAMPLES}, in us. A time is time_ms less time_overhead_ms.")
    print(f"{'':40}{'time':>9}{'fixed':>9}{'traced':>9}{'fixed':>9}{'CUPTI':>9}{'error':>9}{'traced':>9}")
    # Only now, since a process that has loaded the profiler pays for it at every launch. A new bench finds that cost.
    for title, pattern, plan, binaries, metrics in rows:
        with profile(activities=[ProfilerActivity.CUDA]) as trace:
            traced = Bench(device).run(plan, binaries, folder).metrics
        durations = [event.device_time for event in trace.events() or () if re.search(pattern, event.name)]
        cupti, plain, same = median(durations[-SAMPLES:]), net_and_fixed(metrics), net_and_fixed(traced)
        figures = "".join(f"{each:9.2f}" for each in (*plain, *same, cupti))
        errors = [time - cupti for time, _ in (plain, same)]
        # Tracing slows some kernels, so only the traced time is of the launches that CUPTI saw.
        verdict = "" if abs(errors[1]) <= max(1, 0.03 * cupti) else "  beyond 3% and 1 us"
        print(f"{title:40}{figures}{errors[0]:+9.2f}{errors[1]:+9.2f}{verdict}", flush=True)


def net_and_fixed(metrics: Mapping[str, Value]) -> tuple[float, float]:
    time, fixed = (1e3 * float(metrics[name]) for name in ("time_ms", "time_overhead_ms"))
    return time - fixed, fixed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
