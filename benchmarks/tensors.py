"""Fills, comparison and checksums beside PyTorch, on one GPU in one run.

    python benchmarks/tensors.py [--gib 2]

Peers take turns. Each sample is the wall-clock time of a few calls and the wait for them, so Python's share counts.
"""

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import torch

from pipeline.compiler.program import Build
from pipeline.device.allocations import Allocations
from pipeline.device.arguments import bind
from pipeline.device.discovery import find_devices, open_device
from pipeline.device.launch import Ref, Scalar
from pipeline.device.protocol import Device
from pipeline.tensor.dtypes import DType, dtype
from pipeline.tensor.fill import Fill
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.compare import checksum, compare
from pipeline.tensor_ops.fill import fill
from pipeline.tensor_ops.foreach import Mode, for_each_launch
from pipeline.tensor_ops.tolerance import Tolerance

COLUMNS = 16384
SAMPLES, CALLS = 9, 4


def race(device: Device, peers: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Median seconds for one call of each."""
    samples: dict[str, list[float]] = {name: [] for name in peers}
    for _ in range(SAMPLES + 1):
        for name, call in peers.items():
            start = perf_counter()
            for _ in range(CALLS):
                call()
            torch.cuda.synchronize()
            device.synchronize()
            samples[name].append((perf_counter() - start) / CALLS)
    return {name: median(times[1:]) for name, times in samples.items()}


def fills(device: Device, memory: Allocations, element: DType, extent: tuple[int, int]) -> None:
    rows = memory.add_tensor(TensorSpec.create("rows", element, extent))
    columns = memory.add_tensor(TensorSpec.create("columns", element, extent, "column_major"))
    theirs = torch.empty(extent, dtype=getattr(torch, element.numpy.name), device="cuda")
    for values, torch_fill in ((Fill("uniform"), partial(theirs.uniform_, -1, 1)), (Fill("normal"), theirs.normal_)):
        peers = {ref.spec.name: partial(fill, device, ref, values) for ref in (rows, columns)}
        speed = {name: rows.spec.nbytes / s / 1e12 for name, s in race(device, {**peers, "torch": torch_fill}).items()}
        print(
            f"{element!s:4} {values.kind:8} {speed['rows']:.2f} TB/s, torch {speed['torch']:.2f}: "
            f"{speed['rows'] / speed['torch']:.2f}x (column-major {speed['columns']:.2f} TB/s)"
        )


def reads(device: Device, memory: Allocations, element: DType, extent: tuple[int, int]) -> None:
    def normal(stddev: float) -> TensorRef:
        """One name gives one set of values, so these tensors differ only in scale."""
        fill(device, memory.add_tensor(TensorSpec.create("x", element, extent)), Fill("normal", stddev=stddev))
        return memory.forget("x")

    first, equal, near = normal(1), normal(1), normal(1.01)
    tolerance = Tolerance(rtol=0.02)
    if compare(device, first, near, tolerance).mismatches or not compare(device, first, near, Tolerance()).mismatches:
        raise SystemExit("The near tensor must differ, within the tolerance.")
    source = torch.randn(extent, dtype=getattr(torch, element.numpy.name), device="cuda")
    target = source.clone()
    seconds = race(
        device,
        {
            "torch copy": partial(target.copy_, source),
            "compare, equal": partial(compare, device, first, equal, tolerance, poisoned=0),
            "compare, near": partial(compare, device, first, near, tolerance, poisoned=0),
            "two checksums": lambda: (checksum(device, first), checksum(device, near)),
            "torch allclose": partial(torch.allclose, source, target),
        },
    )
    for name, taken in seconds.items():
        speed = 2 * first.spec.nbytes / taken / 1e12
        print(f"{element!s:4} {name:15} {speed:.2f} TB/s, {seconds['torch copy'] / taken:.0%} of the copy")


def block_sizes(device: Device, memory: Allocations, count: int) -> None:
    """CUTLASS caps a for-each block at 128 threads. This sets that beside the occupancy API's choice."""
    functors: dict[Mode, str] = {"block": "ScaleBlock", "tensor": "Scale"}
    for mode, functor in functors.items():
        ref = memory.add_tensor(TensorSpec.create(mode, "f32", (count // COLUMNS, COLUMNS)))
        fill(device, ref, Fill("uniform"))
        build = Build(Path(__file__).with_name("tensors.cu"), functor)
        launches = {
            name: for_each_launch(build, ref.spec, mode, (Ref(mode), Scalar(-1.0)), block=block)
            for name, block in (("occupancy", None), ("128", (128, 1, 1)))
        }
        seconds = race(device, {name: bind(device, launch, memory) for name, launch in launches.items()})
        speed = {name: 2 * ref.spec.nbytes / taken / 1e12 for name, taken in seconds.items()}
        print(f"for-each {mode:6} occupancy's block {speed['occupancy']:.2f} TB/s, 128 threads {speed['128']:.2f} TB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gib", type=float, default=2, help="the size of each tensor")
    nbytes = int(parser.parse_args().gib * 2**30)
    device = open_device(find_devices("cuda").devices[0])
    memory = Allocations(device)
    print(f"{device.facts.name}, torch {torch.__version__}, tensors of {nbytes / 2**30:g} GiB")
    for measure in (fills, reads):
        for element in map(dtype, ("f32", "bf16")):
            measure(device, memory, element, (8 * nbytes // element.bits // COLUMNS, COLUMNS))
            memory.release_all()
    block_sizes(device, memory, nbytes // 4)


if __name__ == "__main__":
    main()
