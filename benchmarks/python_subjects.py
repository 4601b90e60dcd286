"""A Python subject's time, less the fixed cost, against CUPTI's duration of its one kernel. Needs a GPU and PyTorch."""

import tempfile
from pathlib import Path

from pipeline.compiler.compile import compile_kernel
from pipeline.config.request import load_request
from pipeline.device.discovery import find_devices, open_device
from pipeline.operations.plan import plan_case
from pipeline.resources import CONF, KERNELS
from pipeline.stages.bench import Bench

SAMPLES = 100
COLUMNS = ("time_ms", "time_overhead_ms", "kernel_time_ms")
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


def subjects(folder: Path) -> list[tuple[str, Path, list[str]]]:
    """A title, an experiment and its overrides, of which the last is the size."""
    for name, text in (("functions.py", FUNCTIONS), ("norm.yaml", NORM), ("gemm.yaml", GEMM)):
        (folder / name).write_text(text)
    swiglu, norm = CONF / "experiment" / "swiglu_triton.yaml", folder / "norm.yaml"
    cupy = ["~baselines", f"kernel.python={folder}/functions.py:with_cupy", "kernel.arrays=cupy"]
    cupy += [f"tensors.{name}.dtype=f32" for name in ("gate", "up", "y")]
    norms = [
        ("CUDA RMSNorm, as a control", CONF / "experiment" / "rmsnorm.yaml", "~baselines"),
        ("torch RMSNorm", norm, f"kernel.python={EXAMPLES}/rmsnorm.py:fused"),
        ("Triton RMSNorm", norm, f"kernel.python={EXAMPLES}/rmsnorm_triton.py:rmsnorm"),
        ("torch.compile RMSNorm", norm, f"kernel.python={EXAMPLES}/rmsnorm.py:compiled"),
    ]
    return [
        *(("torch.matmul", folder / "gemm.yaml", [f"problem.n={n}"]) for n in (512, 2048)),
        *(("CuPy SwiGLU", swiglu, [*cupy, f"problem.n={n}"]) for n in (2**12, 2**24)),
        *((title, file, [word, f"problem.rows={rows}"]) for title, file, word in norms for rows in (32768, 2048, 32)),
    ]


def main(folder: Path) -> None:
    facts = find_devices("cuda").devices[0]
    bench = Bench(open_device(facts))
    common = [f"timing.samples={SAMPLES}", "timing.baseline=false", "timing.kernel_time=true", "verify.enabled=false"]
    print(f"{facts.name}, cold L2, medians in us. A time is time_ms less time_overhead_ms.")
    print(f"{'':40}{'time':>9}{'fixed':>9}{'CUPTI':>9}{'error':>9}")
    for title, file, words in subjects(folder):
        plan = plan_case(load_request(file, [*words, *common, "output.tensors=none"]).base, facts)
        outcome = bench.run(plan, {build: compile_kernel(build, facts) for build in plan.builds}, folder)
        label = f"{title} {words[-1].removeprefix('problem.')}"
        if outcome.metrics.get("launches") != 1:
            print(f"{label:40}not one traced kernel: {outcome.message or outcome.timing.get('kernel_time', '')}")
            continue
        whole, fixed, cupti = (1e3 * float(outcome.metrics[name]) for name in COLUMNS)
        error = whole - fixed - cupti
        verdict = "" if abs(error) <= max(1, 0.03 * cupti) else "  beyond 3% and 1 us"
        print(f"{label:40}{whole - fixed:9.2f}{fixed:9.2f}{cupti:9.2f}{error:+9.2f}{verdict}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
