import pynvml
import pytest

from pipeline.device.cuda.telemetry import Telemetry

CALLS = {
    "nvmlDeviceGetClockInfo": lambda card, clock: {pynvml.NVML_CLOCK_SM: 1980, pynvml.NVML_CLOCK_MEM: 2619}[clock],
    "nvmlDeviceGetPowerUsage": lambda card: 350_000,
    "nvmlDeviceGetCurrentClocksEventReasons": lambda card: 0x4,
    "nvmlDeviceGetCurrentClocksThrottleReasons": lambda card: 0x4,
}
ALL = {"sm_clock_mhz": 1980, "memory_clock_mhz": 2619, "power_w": 350, "throttle_reasons": "power cap"}


@pytest.mark.parametrize(
    ("call", "code", "lost"),
    [
        ("nvmlDeviceGetPowerUsage", pynvml.NVML_ERROR_NOT_SUPPORTED, "power_w"),
        ("nvmlDeviceGetCurrentClocksEventReasons", pynvml.NVML_ERROR_NOT_SUPPORTED, "throttle_reasons"),
        ("nvmlDeviceGetCurrentClocksEventReasons", pynvml.NVML_ERROR_FUNCTION_NOT_FOUND, None),
    ],
)
def test_a_call_that_a_card_lacks_loses_only_its_own_reading(hopper, monkeypatch, call, code, lost):
    def lacking(*_):
        raise pynvml.NVMLError(code)

    for name, function in (CALLS | {call: lacking}).items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.setattr(Telemetry, "_handle", object())
    assert Telemetry(hopper).read() == {name: value for name, value in ALL.items() if name != lost}
