"""Clocks, power, energy and throttling, through NVML. It only reads."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import pynvml
from cuda.bindings import driver as cu

from pipeline.device.cuda.driver import check
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported

_SLOWDOWNS = {
    pynvml.nvmlClocksEventReasonSwPowerCap: "power cap",
    pynvml.nvmlClocksEventReasonHwSlowdown: "hardware slowdown",
    pynvml.nvmlClocksEventReasonSwThermalSlowdown: "temperature",
    pynvml.nvmlClocksEventReasonHwThermalSlowdown: "temperature (hardware)",
    pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown: "power brake",
}


def _throttle_reasons(card: object) -> str:
    try:
        reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(card)
    except pynvml.NVMLError_FunctionNotFound:  # the name that early CUDA 12 drivers have
        reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(card)
    return ", ".join(name for bit, name in _SLOWDOWNS.items() if reasons & bit)


_GAUGES: dict[str, Callable[[object], float | str]] = {
    "sm_clock_mhz": lambda card: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM),
    "memory_clock_mhz": lambda card: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_MEM),
    "power_w": lambda card: pynvml.nvmlDeviceGetPowerUsage(card) / 1000,
    "throttle_reasons": _throttle_reasons,
}


class Telemetry:
    def __init__(self, facts: DeviceFacts) -> None:
        self._facts = facts

    def read(self) -> dict[str, float | str]:
        """Whichever readings the card and the container offer."""
        readings = {}
        for name, gauge in _GAUGES.items():
            with suppress(pynvml.NVMLError):
                readings[name] = gauge(self._handle)
        return readings

    def energy_j(self) -> float:
        """Since the driver was loaded. It moves in steps, of 100 ms on an H100."""
        try:
            return pynvml.nvmlDeviceGetTotalEnergyConsumption(self._handle) / 1000
        except pynvml.NVMLError as error:
            raise NotSupported(f"NVML has no energy counter here ({error}). Use a whole GPU, outside MIG") from None

    @cached_property
    def _handle(self) -> object:
        pynvml.nvmlInit()
        # NVML numbers the cards its own way, and ignores CUDA_VISIBLE_DEVICES.
        bus_id = check(cu.cuDeviceGetPCIBusId(32, check(cu.cuDeviceGet(self._facts.ordinal)))).split(b"\0")[0]
        return pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)
