"""The CUDA driver: its errors, and the GPUs it knows."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from cuda.bindings import driver as cu
from cuda.pathfinder import DynamicLibNotFoundError

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import DeviceError, KernelbedError, NotSupported

OLDEST_DRIVER = 13000
_PAST_A_LIMIT = {
    cu.CUresult.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
    cu.CUresult.CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
    cu.CUresult.CUDA_ERROR_INVALID_CLUSTER_SIZE,
}


def check(result: tuple) -> Any:
    """The values that a driver call returned after its status, which must be success."""
    status = result[0]
    if not status:
        return result[1] if len(result) == 2 else result[1:]
    message = f"{cu.cuGetErrorString(status)[1].decode()} ({status.name})"
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(message)
    raise NotSupported(message) if status in _PAST_A_LIMIT else DeviceError(message)


@dataclass(frozen=True)
class Survey:
    gpus: tuple[DeviceFacts, ...] = ()
    absence: str = ""  # why there are none


@cache
def survey() -> Survey:
    """A missing GPU is an answer; one that is there and does not work is an error."""
    try:
        (status,) = cu.cuInit(0)
    except (DynamicLibNotFoundError, RuntimeError):
        return Survey(absence="no NVIDIA driver was found")
    if status in (cu.CUresult.CUDA_ERROR_NO_DEVICE, cu.CUresult.CUDA_ERROR_STUB_LIBRARY):
        return Survey(absence="the NVIDIA driver sees no GPU")
    if status:
        raise KernelbedError(
            f"device: the NVIDIA driver failed to start ({status.name}). Check nvidia-smi, or use device=host."
        )
    version = check(cu.cuDriverGetVersion())
    driver = f"CUDA {version // 1000}.{version % 1000 // 10}"
    if version < OLDEST_DRIVER:
        raise KernelbedError(
            f"device: this driver is for {driver}, and CUDA 13 is needed. Install 580 or later, or use device=host."
        )
    return Survey(tuple(_facts(ordinal, driver) for ordinal in range(check(cu.cuDeviceGetCount()))))


def _facts(ordinal: int, driver: str) -> DeviceFacts:
    device = check(cu.cuDeviceGet(ordinal))

    def attribute(name: str) -> int:
        return check(cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device))

    major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
    return DeviceFacts(
        kind="cuda",
        ordinal=ordinal,
        name=check(cu.cuDeviceGetName(256, device)).split(b"\0")[0].decode(),
        arch=f"sm_{major}{minor}{'a' if major >= 9 else ''}",
        capability=(major, minor),
        sm_count=attribute("MULTIPROCESSOR_COUNT"),
        shared_bytes_per_block=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        shared_bytes_per_sm=attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        l2_bytes=attribute("L2_CACHE_SIZE"),
        memory_bytes=check(cu.cuDeviceTotalMem(device)),
        clock_hz=attribute("CLOCK_RATE") * 1e3,
        bandwidth=2 * attribute("MEMORY_CLOCK_RATE") * 1e3 * attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8,
        driver=driver,
        max_threads_per_block=attribute("MAX_THREADS_PER_BLOCK"),
        max_threads_per_sm=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
        uuid=check(cu.cuDeviceGetUuid(device)).bytes.hex(),
    )
