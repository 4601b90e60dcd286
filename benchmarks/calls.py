"""What it costs to use a kernel from PyTorch. Needs a GPU and PyTorch.

cpu    the CPU's time in a warm call, beside torch.matmul's
any_m  the builds that take m at run time, in turn with the kernel that is compiled for each m
mlp    a Llama-3-8B MLP block, beside eager PyTorch and torch.compile, all in CUDA graphs
"""

import runpy
import statistics
import tempfile
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from random import Random
from time import perf_counter

import torch

import kernelbed
from pipeline.resources import KERNELS

ROUNDS = 25
CALLS = 200  # few enough that the driver's queue never fills


def cpu(folder: Path) -> None:
    saxpy = kernelbed.load(kernelbed.run(overrides=["experiment=saxpy", f"output.path={folder / 'saxpy.h5'}"]))
    a, b = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in ((16, 1024), (1024, 1024)))
    x, y = torch.randn(2, 1024, device="cuda")
    turns = cycle([(a.clone(), b.clone().T) for _ in range(8)])  # as a model's layers have, each at its own address
    calls: dict[str, Callable[[], object]] = {
        "torch.matmul": partial(torch.matmul, a, b.T),
        "kernelbed.matmul": partial(kernelbed.matmul, a, b.T),
        "torch, by turns": lambda: torch.matmul(*next(turns)),
        "kernelbed, by turns": lambda: kernelbed.matmul(*next(turns)),
        "a loaded saxpy": partial(saxpy, x=x, y=y, a=0.5),
    }

    def sample(call: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        start = perf_counter()
        for _ in range(CALLS):
            call()
        return (perf_counter() - start) / CALLS * 1e6

    medians = in_turn({name: partial(sample, call) for name, call in calls.items()})
    for name, us in medians.items():
        print(f"{name:20}{us:7.2f} us of the CPU, {us / medians['torch.matmul']:.2f} times torch.matmul's")


def any_m(folder: Path, n: int = 4096, k: int = 4096) -> None:
    draw = Random(0)
    for title, sizes in {
        "uniform": {draw.randint(1, 8192) for _ in range(40)},
        "log-uniform": {round(8192 ** draw.random()) for _ in range(40)},
    }.items():
        words = ["kernel=gemm_hopper", f"problem.m={','.join(map(str, sorted(sizes)))}", f"problem.n={n}"]
        words += [f"problem.k={k}", "baselines.any={builtin: gemm_hopper, params: {any_m: true}}"]
        words += ["timing.baseline=false", "verify.thorough=none", "sweep.leaders=0", "output.tensors=none"]
        with kernelbed.run(overrides=[*words, f"output.path={folder / title}.h5"], multirun=True) as results:
            if failed := [case for case in results if not case.status == case.row["baselines.any.status"] == "passed"]:
                raise SystemExit(f"{failed[0]}: {failed[0].message or 'the build for any m failed'}")
            ratios = results.summary.set_index("problem.m")["baselines.any.ratio"]
        worst = f"at worst {ratios.max():.3f}, at m = {ratios.idxmax()}"
        print(f"{len(sizes)} {title} m: {ratios.mean():.3f} times as long; {worst}")


def mlp(folder: Path) -> None:
    example = runpy.run_path(str(KERNELS / "examples" / "llama_mlp.py"))
    block = example["Mlp"](example["HIDDEN"], example["INTERMEDIATE"]).to("cuda", torch.bfloat16)
    ways = {"kernelbed": block, "eager": block.eager, "torch.compile": torch.compile(block.eager, dynamic=False)}
    ratios = []
    for tokens in (1, 16, 256, 4096):
        x = torch.randn(tokens, example["HIDDEN"], device="cuda", dtype=torch.bfloat16)
        if not (used := block.allowance_used(x, block(x))) <= 1:
            raise SystemExit(f"at {tokens} tokens the error is {used:.1f} times the allowance")
        us = in_turn({name: replaying(partial(way, x)) for name, way in ways.items()})
        ratios.append(min(us["eager"], us["torch.compile"]) / us["kernelbed"])
        print(
            f"{tokens:5} tokens:", *(f"{name} {time:.1f} us," for name, time in us.items()), f"ratio {ratios[-1]:.3f}"
        )
    print(f"geometric mean {statistics.geometric_mean(ratios):.3f}")


def replaying(call: Callable[[], object]) -> Callable[[], float]:
    """A call that gives the microseconds of one replay. The weights are far larger than the L2."""
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call()
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def sample() -> float:
        graph.replay()  # the timed one is queued behind it, so its launch cost is hidden
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop) * 1e3)

    return sample


def in_turn(samplers: dict[str, Callable[[], float]]) -> dict[str, float]:
    rounds = [[sample() for sample in samplers.values()] for _ in range(ROUNDS)]
    return dict(zip(samplers, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def main() -> None:
    parts: dict[str, Callable[[Path], None]] = {"cpu": cpu, "any_m": any_m, "mlp": mlp}
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    chosen = parser.parse_args().parts or list(parts)
    if not (torch.cuda.is_available() and parts.keys() >= set(chosen)):
        parser.error(f"it needs a GPU, and takes {', '.join(parts)}")
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        for name in chosen:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
