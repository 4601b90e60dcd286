"""The subjects that a config describes: its kernel, and the baselines beside the operation's usual ones."""

import re
from copy import copy
from dataclasses import replace

from pipeline.config.files import resolve
from pipeline.config.names import extend
from pipeline.config.schema import KernelConfig
from pipeline.device.launch import Launch
from pipeline.errors import CaseError, ConfigError
from pipeline.operations.passes import plan_passes
from pipeline.operations.protocol import Baseline, Operation
from pipeline.subjects.cuda.plan import in_file_of, plan_kernel
from pipeline.subjects.protocol import Subject, Unfit
from pipeline.subjects.python.function import plan_function


def plan_subject(operation: Operation, kernel: KernelConfig, key: str) -> Subject:
    config = operation.config
    if kernel.builtin:
        return _builtin(operation, kernel, key)
    names = operation.names if kernel is config.kernel else extend(operation.names, kernel.params, f"{key}.params")
    if kernel.python:
        return plan_function(kernel, config, names, operation.tensors, key)
    specs = {name: tensor.spec for name, tensor in operation.tensors.items()}
    return plan_kernel(in_file_of(config.kernel, kernel), config, names, specs, key)


def plan_baselines(operation: Operation, subject: Subject) -> tuple[Baseline, ...]:
    timing, given = operation.config.timing, operation.config.baselines
    if not timing.enabled or timing.mode == "once":
        return ()
    usual = [each for each in operation.baselines(subject) if each.subject.name not in given] if timing.baseline else []
    return (*usual, *(_baseline(operation, name, kernel) for name, kernel in given.items() if kernel))


def _baseline(operation: Operation, name: str, kernel: KernelConfig) -> Baseline:
    key, title = f"baselines.{name}", kernel.name or name
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise ConfigError(f"{key}: this cannot name a column. Use up to 64 letters, digits, _ and -.")
    try:
        subject = replace(plan_subject(operation, kernel, key), name=name)
    except CaseError as error:
        sources = (resolve(each.source, operation.config.folder) for each in (kernel, *kernel.launches) if each.source)
        return Baseline(Unfit(name, files=tuple(sources), status=error.status, message=str(error)), title, ())
    subject = replace(subject, launches=tuple(_with_own_constants(launch, name) for launch in subject.launches))
    passes = plan_passes(operation, subject)
    return Baseline(subject, title, passes[-1].checks, tuple(each for each in passes if each.is_exact))


def _with_own_constants(launch: Launch, name: str) -> Launch:
    """Equal builds are loaded once, and would share their __constant__ memory."""
    build = replace(launch.build, options=(*launch.build.options, f"-DKERNELBED_BASELINE={name}"))
    return replace(launch, build=build) if launch.constants else launch


def _builtin(operation: Operation, kernel: KernelConfig, key: str) -> Subject:
    with_its_params = copy(operation)
    with_its_params.config = replace(operation.config, kernel=kernel)
    try:
        return with_its_params.builtin(str(kernel.builtin))
    except NotImplementedError:
        raise ConfigError(
            f"{key}.builtin: {kernel.builtin} computes an operation that the kernel does not claim under verify."
        ) from None
