"""A user's `kernel` section, planned into launches."""

import math
import re
from collections.abc import Mapping
from dataclasses import fields, replace

from pipeline.compiler.program import Build
from pipeline.config.expressions import evaluate, number, whole_number, whole_numbers
from pipeline.config.names import Names
from pipeline.config.schema import Config, Dims, KernelConfig, LaunchConfig
from pipeline.device.launch import MAX_BLOCK, MAX_GRID, Argument, Dim3, Launch, Resident
from pipeline.errors import ConfigError, InvalidProblem, NotSupported, suggestion
from pipeline.subjects.cuda.arguments import ArgumentPlanner
from pipeline.subjects.cuda.builds import entry_of, plan_build
from pipeline.subjects.cuda.launcher import Launcher
from pipeline.subjects.cuda.launches import Launches
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.foreach import for_each_launch

_RESIDENT = re.compile(r"\s*resident\s*(?:\((.*)\))?\s*")
_SHARED_BY_LAUNCHES = ("source", "defines", "constants")
_OF_A_LAUNCHER = ("source", "defines", "launcher", "args")
_UNSET = LaunchConfig()


def plan_kernel(
    kernel: KernelConfig, config: Config, names: Names, specs: Mapping[str, TensorSpec], key: str = "kernel"
) -> Launches:
    if kernel.python:
        raise ConfigError(f"{key}.python: only CUDA can stand here. For a reference in Python, use verify.function.")
    keyed: list[tuple[LaunchConfig, str]] = [(kernel, key)]
    if kernel.launches:
        keyed = [(launch, f"{key}.launches[{index}]") for index, launch in enumerate(kernel.launches)]
        for field in fields(LaunchConfig):
            if field.name not in _SHARED_BY_LAUNCHES and getattr(kernel, field.name) != getattr(_UNSET, field.name):
                raise ConfigError(f"{key}.{field.name}: with {key}.launches, each launch has its own. Move it there.")

    planner = ArgumentPlanner.create(names, specs)
    launches = []
    for launch, launch_key in keyed:
        if launch.launcher:
            _check_launcher(launch, kernel, launch_key, key)
            build = plan_build(launch, kernel, config, names, launch_key, key)
            args = planner.with_stream().arguments(launch.args, f"{launch_key}.args")
            launches.append(Launch(build, (1, 1, 1), None, args, key=launch_key))
            continue
        if bool(launch.entry) == bool(launch.for_each):
            raise ConfigError(
                f"{launch_key}.entry: name either a __global__ function here, a host function in launcher, "
                "or a functor in for_each."
            )
        # Each launch is its own module, so each needs its own copy of the file's constants.
        owners = (
            [(kernel, key), (launch, launch_key)] if launch.source in (None, kernel.source) else [(launch, launch_key)]
        )
        constants = {
            symbol: planner.constant(item, f"{owner_key}.constants.{symbol}")
            for owner, owner_key in owners
            for symbol, item in owner.constants.items()
        }
        build = replace(plan_build(launch, kernel, config, names, launch_key, key), symbols=tuple(constants))
        args = planner.arguments(launch.args, f"{launch_key}.args")
        planned = _shape(launch, build, args, names, specs, launch_key)
        launches.append(replace(planned, constants=tuple(constants.items()), key=launch_key))

    entries = dict.fromkeys(entry_of(launch).partition("<")[0].strip() for launch, _ in keyed)
    name = kernel.name or "+".join(str(names[entry]) if entry in kernel.params else entry for entry in entries)
    kind = Launcher if any(launch.launcher for launch, _ in keyed) else Launches
    return kind(name, tuple(launches), {param: names[param] for param in kernel.params})


def _check_launcher(launch: LaunchConfig, kernel: KernelConfig, key: str, kernel_key: str) -> None:
    if kernel.compiler != "nvcc":
        raise ConfigError(f"{key}.launcher: only nvcc compiles host code. Set {kernel_key}.compiler=nvcc.")
    for field in fields(LaunchConfig):
        if field.name not in _OF_A_LAUNCHER and getattr(launch, field.name) != getattr(_UNSET, field.name):
            raise ConfigError(
                f"{key}.{field.name}: {key}.launcher is given, and decides this itself. Keep one of them."
            )
    if any(each.constants for each in (kernel, *kernel.launches)):
        raise ConfigError(f"{kernel_key}.constants: beside a launcher, pass these to it, for cudaMemcpyToSymbol.")


def in_file_of(tested: KernelConfig, kernel: KernelConfig) -> KernelConfig:
    """Another kernel of the tested one's file needs the same settings to compile."""
    if tested.builtin or tested.python or kernel.source not in (None, tested.source):
        return kernel
    return replace(
        kernel,
        source=tested.source,
        params=tested.params | kernel.params,
        defines=tested.defines if kernel.defines is None else kernel.defines,
        constants=kernel.constants if kernel.launcher else tested.constants | kernel.constants,
        compiler=kernel.compiler or tested.compiler,
        options=kernel.options or tested.options,
        include_dirs=kernel.include_dirs or tested.include_dirs,
        force_include=kernel.force_include or tested.force_include,
    )


def _shape(
    launch: LaunchConfig,
    build: Build,
    args: tuple[Argument, ...],
    names: Names,
    specs: Mapping[str, TensorSpec],
    key: str,
) -> Launch:
    grid = None if launch.grid is None else _grid(launch.grid, names, f"{key}.grid")
    block = None if launch.block in (None, "auto") else _block(launch.block, names, f"{key}.block")
    if launch.for_each:
        planned = _for_each(launch, build, args, grid, block, names, specs, f"{key}.for_each")
    elif grid is None:
        raise ConfigError(f"{key}.grid: this is missing. Give the number of blocks, such as ceil_div(n, 256).")
    elif launch.block is None:
        raise ConfigError(f"{key}.block: this is missing. Give the threads in a block, such as 256, or auto.")
    else:
        planned = Launch(build, grid, block, args)

    cluster = None if launch.cluster is None else _dim3(launch.cluster, names, f"{key}.cluster", least=1)
    if cluster and isinstance(grid, tuple) and any(blocks % size for blocks, size in zip(grid, cluster, strict=True)):
        raise InvalidProblem(f"{key}.grid: {grid} is not a multiple of the cluster, {cluster}. Use round_up.")
    shared_bytes = whole_number(launch.shared_memory, names, f"{key}.shared_memory")
    if shared_bytes < 0:
        raise ConfigError(f"{key}.shared_memory: {shared_bytes} is negative. Give a number of bytes.")
    if shared_bytes > (limit := names["shared_bytes_per_block"]):
        raise NotSupported(f"{key}.shared_memory: {shared_bytes} bytes is more than this device's {limit} a block.")
    return replace(
        planned, shared_bytes=shared_bytes, cluster=cluster, cooperative=launch.cooperative, overlap=launch.overlap
    )


def _for_each(
    launch: LaunchConfig,
    build: Build,
    args: tuple[Argument, ...],
    grid: Dim3 | Resident | None,
    block: Dim3 | None,
    names: Names,
    specs: Mapping[str, TensorSpec],
    key: str,
) -> Launch:
    each = launch.for_each
    assert each
    if each.over not in specs:
        raise ConfigError(f"{key}.over: there is no tensor `{each.over}`. {suggestion(each.over, specs)}")
    start = None if each.start is None else whole_number(each.start, names, f"{key}.start")
    end = None if each.end is None else whole_number(each.end, names, f"{key}.end")
    return for_each_launch(build, specs[each.over], each.mode, args, start, end, grid, block, key)


def _grid(dims: Dims, names: Names, key: str) -> Dim3 | Resident:
    if isinstance(dims, str) and "resident" not in names and re.search(r"\bresident\b", dims):
        return _resident(dims, names, key)
    grid = _dim3(dims, names, key, least=0)
    if any(size > limit for size, limit in zip(grid, MAX_GRID, strict=True)):
        raise NotSupported(f"{key}: {grid} is past CUDA's largest grid, {MAX_GRID}.")
    return grid


def _resident(text: str, names: Names, key: str) -> Resident:
    call = _RESIDENT.fullmatch(text)
    values = evaluate(f"[{call[1] or ''}]", names, key) if call else None
    if values is None or len(values) > 2:
        raise ConfigError(f"{key}: `{text}` is not known. Write resident, resident(waves) or resident(waves, limit).")
    waves = number(values[0], names, key) if values else 1
    limit = whole_number(values[1], names, key) if len(values) == 2 else None
    if not 0 < waves < math.inf or (limit or 0) < 0:
        raise ConfigError(f"{key}: `{text}` gives no blocks. Use positive numbers.")
    return Resident(waves, limit)


def _block(dims: Dims | None, names: Names, key: str) -> Dim3:
    block = _dim3(dims, names, key, least=1)
    if (threads := math.prod(block)) > (limit := names["max_threads_per_block"]):
        raise NotSupported(f"{key}: {threads} threads is more than this device's {limit} a block.")
    if any(size > limit for size, limit in zip(block, MAX_BLOCK, strict=True)):
        raise NotSupported(f"{key}: {block} is past CUDA's largest block, {MAX_BLOCK}.")
    return block


def _dim3(dims: Dims | None, names: Names, key: str, least: int) -> Dim3:
    sizes = whole_numbers(dims, names, key)
    if not 1 <= len(sizes) <= 3:
        raise ConfigError(f"{key}: this has {len(sizes)} sizes. Give 1, 2 or 3, as [x, y, z].")
    if min(sizes) < least:
        raise ConfigError(f"{key}: `{dims}` gives {min(sizes)}. Each size must be {least} or more.")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z
