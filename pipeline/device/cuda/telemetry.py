"""Clocks, power and throttling, through NVML. It only reads."""

from dataclasses import dataclass
from functools import cached_property

import pynvml
from cuda.bindings import driver as cu

from pipeline.device.cuda.driver import check
from pipeline.device.protocol import DeviceFacts

_SLOWDOWNS = {
    pynvml.nvmlClocksEventReasonSwPowerCap: "power cap",
    pynvml.nvmlClocksEventReasonHwSlowdown: "hardware slowdown",
    pynvml.nvmlClocksEventReasonSwThermalSlowdown: "temperature",
    pynvml.nvmlClocksEventReasonHwThermalSlowdown: "temperature (hardware)",
    pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown: "power brake",
}


@dataclass(frozen=True)
class Reading:
    sm_clock_mhz: int
    memory_clock_mhz: int
    power_w: float
    throttle_reasons: str


class Telemetry:
    def __init__(self, facts: DeviceFacts) -> None:
        self._facts = facts

    def read(self) -> Reading | None:
        """None where the card or the container offers no reading."""
        try:
            return self._read()
        except pynvml.NVMLError:
            return None

    @cached_property
    def _handle(self) -> object:
        pynvml.nvmlInit()
        # NVML numbers the cards its own way, and ignores CUDA_VISIBLE_DEVICES.
        bus_id = check(cu.cuDeviceGetPCIBusId(32, check(cu.cuDeviceGet(self._facts.ordinal)))).split(b"\0")[0]
        return pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)

    def _read(self) -> Reading:
        reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(self._handle)
        return Reading(
            sm_clock_mhz=pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_MEM),
            power_w=pynvml.nvmlDeviceGetPowerUsage(self._handle) / 1000,
            throttle_reasons=", ".join(name for bit, name in _SLOWDOWNS.items() if reasons & bit),
        )
