"""Launches that apply a functor to a tensor. kernelbed/for_each.cuh shows how one is written."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Literal

from pipeline.compiler.program import Build
from pipeline.device.launch import Argument, Dim3, Launch, Resident, Scalar, Struct
from pipeline.errors import ConfigError
from pipeline.resources import KERNELS
from pipeline.tensor.spec import TensorSpec

Mode = Literal["tensor", "diagonal", "block"]

_HEADER = KERNELS / "include" / "kernelbed" / "for_each.cuh"
_FEWEST_THREADS = 32  # in a block whose size the occupancy API chooses


def for_each_launch(
    build: Build,
    spec: TensorSpec,
    mode: Mode,
    args: Sequence[Argument],
    start: int | None = None,
    end: int | None = None,
    grid: Dim3 | Resident | None = None,
    block: Dim3 | None = None,
    key: str = "kernel.for_each",
) -> Launch:
    """`build.entry` is the functor's type. The kernel takes its range first, and then `args`."""
    for name, dims in (("grid", grid), ("block", block)):
        if isinstance(dims, tuple) and dims[1:] != (1, 1):
            raise ConfigError(f"{key}: its {name} has one dimension, and {list(dims)} has more. Use {prod(dims)}.")
    if mode == "tensor":
        if start is not None or end is not None:
            raise ConfigError(f"{key}: start and end are for mode diagonal or block. Leave them out, or set the mode.")
        fields, count = (*spec.extent, *_steps_in_memory_order(spec), spec.batch), spec.size
    else:
        length, batch = (min(spec.extent), spec.batch) if mode == "diagonal" else (spec.capacity, 1)
        start, end = start or 0, length if end is None else end
        if not 0 <= start <= end <= length:
            raise ConfigError(
                f"{key}: start {start} and end {end} do not lie in order on the {mode} of {spec.name}. "
                f"Use 0 <= start <= end <= {length}."
            )
        fields, count = (start, end, batch), (end - start) * batch

    rank = [] if mode == "block" else [str(len(spec.extent))]
    parameters = [f"kb::FunctorParameter<{build.entry}, {position + 1}>" for position in range(len(args))]
    entry = f"kb::for_each_{mode}<{', '.join([build.entry, *rank, *parameters])}>"
    return Launch(
        replace(build, entry=entry, force_include=(*build.force_include, _HEADER)),
        grid or Resident(limit=max(1, -(-count // (block[0] if block else _FEWEST_THREADS)))),
        block,
        (Struct(tuple(Scalar(field, "s64") for field in fields)), *args),
        hidden_args=1,
    )


def _steps_in_memory_order(spec: TensorSpec) -> list[int]:
    order = sorted(range(len(spec.extent)), key=spec.layout.strides.__getitem__)
    return [prod(spec.extent[faster] for faster in order[: order.index(axis)]) for axis in range(len(order))]
