"""A GPU's arithmetic limits, from NVIDIA's architecture whitepapers."""

from pipeline.device.protocol import DeviceFacts
from pipeline.tensor.dtypes import DType

# Dense operations a clock on one SM, by input type. Where the rate differs between cards of one architecture
# (GeForce and workstation tensor cores do), none is given.
_RATES = {
    (8, 0): {"f32": 128, "f64": 128, "tf32": 1024, "f16": 2048, "bf16": 2048, "s8": 4096, "u8": 4096},
    (8, 6): {"f32": 256, "f64": 4},
    (8, 9): {"f32": 256, "f64": 4},
    (9, 0): {
        "f32": 256,
        "f64": 256,
        "tf32": 2048,
        "f16": 4096,
        "bf16": 4096,
        "e4m3": 8192,
        "e5m2": 8192,
        "s8": 8192,
        "u8": 8192,
    },
    (12, 0): {"f32": 256, "f64": 4},
}


def peak_flops(facts: DeviceFacts, dtype: DType) -> float | None:
    """At the card's highest clock, which heavy work seldom keeps."""
    rate = _RATES.get(facts.capability, {}).get(dtype.name.removeprefix("c"))
    return rate * facts.sm_count * facts.clock_hz if rate and facts.clock_hz else None
