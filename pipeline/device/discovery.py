"""Finding and opening devices."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.device.protocol import Device, DeviceFacts, Queue
from pipeline.errors import KernelbedError


@dataclass(frozen=True)
class Found:
    devices: tuple[DeviceFacts, ...]  # all of one model
    reason: str  # why these were chosen


def gpu_count() -> int:
    from pipeline.device.cuda import driver

    return len(driver.survey().gpus)


def find_devices(kind: str = "auto", ids: Sequence[int] | None = None, host_arch: str = "sm_90") -> Found:
    """Creates no context, so a parent process may call it."""
    from pipeline.device.cuda import driver

    reason = "device=host was asked for"
    if kind != "host":
        survey = driver.survey()
        if survey.gpus:
            usable = tuple(gpu for gpu in survey.gpus if not driver.obstacle(gpu))
            chosen = _first_model(usable or survey.gpus) if ids is None else _select(survey.gpus, ids)
            if obstacle := driver.obstacle(chosen[0]):
                raise KernelbedError(f"device: {obstacle}")
            return Found(chosen, "a GPU is present" if kind == "auto" else "device=cuda was asked for")
        if kind == "cuda":
            raise KernelbedError(f"device=cuda: {survey.absence}. Use device=host to run on the CPU.")
        reason = survey.absence

    from pipeline.device.host.device import host_facts

    return Found((host_facts(host_arch),), reason)


def _first_model(gpus: tuple[DeviceFacts, ...]) -> tuple[DeviceFacts, ...]:
    return tuple(gpu for gpu in gpus if gpu.name == gpus[0].name)


def _select(gpus: tuple[DeviceFacts, ...], ids: Sequence[int]) -> tuple[DeviceFacts, ...]:
    if not ids or len(set(ids)) < len(ids) or not all(0 <= ordinal < len(gpus) for ordinal in ids):
        raise KernelbedError(
            f"device.ids: {list(ids)} is not a list of different GPUs. Use ids from 0 to {len(gpus) - 1}."
        )
    chosen = tuple(gpus[ordinal] for ordinal in ids)
    if len(models := {gpu.name for gpu in chosen}) > 1:
        raise KernelbedError(
            f"device.ids: these are different models ({', '.join(sorted(models))}). Run each on its own."
        )
    return chosen


def open_device(facts: DeviceFacts) -> Device:
    if facts.is_gpu:
        from pipeline.device.cuda.device import CudaDevice

        return CudaDevice(facts)

    from pipeline.device.host.device import HostDevice

    return HostDevice(facts)


def open_queue(facts: DeviceFacts) -> Queue:
    if facts.is_gpu:
        from pipeline.device.cuda.queue import CudaQueue

        return CudaQueue(facts)

    from pipeline.device.host.queue import HostQueue

    return HostQueue(facts)
