"""The CUDA driver: its errors, and the GPUs it knows."""

import ctypes
from dataclasses import dataclass
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from pipeline.compiler import toolkit
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import DeviceError, KernelbedError, NotSupported

OLDEST_CAPABILITY = (7, 0)  # our own kernels use __grid_constant__
# CUDA 13 gave the plain name to the second version, which tells the parts of a MIG card apart.
_get_uuid = getattr(cu, "cuDeviceGetUuid_v2", cu.cuDeviceGetUuid)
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


def attribute(device: cu.CUdevice, name: str) -> int:
    return check(cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device))


@dataclass(frozen=True)
class Survey:
    gpus: tuple[DeviceFacts, ...] = ()
    absence: str = ""  # why there are none


@cache
def survey() -> Survey:
    """A missing GPU is an answer; one that is there and does not work is an error."""
    try:
        status, version = _start()
    except OSError:
        return Survey(absence="no NVIDIA driver was found")
    if status in (cu.CUresult.CUDA_ERROR_NO_DEVICE, cu.CUresult.CUDA_ERROR_STUB_LIBRARY):
        return Survey(absence="the NVIDIA driver sees no GPU")
    if status:
        raise KernelbedError(
            f"device: the NVIDIA driver failed to start ({status.name}). Check nvidia-smi, or use device=host."
        )
    driver = f"CUDA {version // 1000}.{version % 1000 // 10}"
    if version < 12000:
        raise KernelbedError(
            f"device: this driver is for {driver}, and CUDA 12 or later is needed. "
            "Install driver 525 or later, or use device=host."
        )
    if version // 1000 < (installed := toolkit.installed_major()):
        raise KernelbedError(
            f"device: this driver is for {driver}, and the installed CUDA packages are for {installed}. "
            f"{toolkit.HOW_TO_GET_CUDA_12} Or use device=host."
        )
    return Survey(tuple(_facts(ordinal, driver) for ordinal in range(check(cu.cuDeviceGetCount()))))


def obstacle(gpu: DeviceFacts) -> str | None:
    """Why nothing can be compiled for this card, and the way out."""
    major, minor = gpu.capability
    card, known = f"{gpu.name} has compute capability {major}.{minor}", toolkit.architectures()
    if gpu.capability < OLDEST_CAPABILITY:
        return f"{card}, and kernelbed needs 7.0 or later. Use another GPU, or device=host."
    if 10 * major + minor < min(known):
        return f"{card}, which CUDA 13 no longer compiles for. {toolkit.HOW_TO_GET_CUDA_12} Or use device=host."
    if 10 * major + minor not in known:
        return f"{card}, which CUDA {toolkit.installed_major()}'s NVRTC does not know. Install a later one."
    return None


def _start() -> tuple[cu.CUresult, int]:
    """What cuInit returned, and the driver's version. Raises OSError if there is no driver."""
    try:
        return cu.cuInit(0)[0], cu.cuDriverGetVersion()[1]
    except RuntimeError:  # the bindings can load no driver before CUDA 12, and take it for none
        library, version = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
        library.cuDriverGetVersion(ctypes.byref(version))
        return cu.CUresult(library.cuInit(0)), version.value


def _facts(ordinal: int, driver: str) -> DeviceFacts:
    device = check(cu.cuDeviceGet(ordinal))
    major, minor = attribute(device, "COMPUTE_CAPABILITY_MAJOR"), attribute(device, "COMPUTE_CAPABILITY_MINOR")
    return DeviceFacts(
        kind="cuda",
        ordinal=ordinal,
        name=check(cu.cuDeviceGetName(256, device)).split(b"\0")[0].decode(),
        arch=f"sm_{major}{minor}{'a' if major >= 9 else ''}",
        capability=(major, minor),
        sm_count=attribute(device, "MULTIPROCESSOR_COUNT"),
        shared_bytes_per_block=attribute(device, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        shared_bytes_per_sm=attribute(device, "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
        l2_bytes=attribute(device, "L2_CACHE_SIZE"),
        memory_bytes=check(cu.cuDeviceTotalMem(device)),
        clock_hz=attribute(device, "CLOCK_RATE") * 1e3,
        bandwidth=2 * attribute(device, "MEMORY_CLOCK_RATE") * 1e3 * attribute(device, "GLOBAL_MEMORY_BUS_WIDTH") / 8,
        driver=driver,
        max_threads_per_block=attribute(device, "MAX_THREADS_PER_BLOCK"),
        max_threads_per_sm=attribute(device, "MAX_THREADS_PER_MULTIPROCESSOR"),
        uuid=check(_get_uuid(device)).bytes.hex(),
    )
