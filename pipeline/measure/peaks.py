"""The work of one run, and a GPU's arithmetic limits, from NVIDIA's architecture whitepapers."""

import re
from dataclasses import dataclass

from pipeline.device.protocol import DeviceFacts
from pipeline.tensor.dtypes import DType

# Dense operations a clock on one SM, by input type. Cards of one architecture share the f32 rate and little else
# (an H20 has a seventh of an H100's tensor cores), so the other rates are given only for the cards named.
_RATES: tuple[tuple[tuple[int, int], str, dict[str, int]], ...] = (
    ((8, 0), ".*", {"f32": 128}),
    ((8, 0), "A100|A800|A30", {"f64": 128, "tf32": 1024, "f16": 2048, "bf16": 2048, "s8": 4096, "u8": 4096}),
    ((8, 6), ".*", {"f32": 256, "f64": 4}),
    ((8, 9), ".*", {"f32": 256, "f64": 4}),
    ((9, 0), ".*", {"f32": 256}),
    ((9, 0), "H100|H200|GH200", {"f64": 256}),
    ((9, 0), "H100|H200|GH200|H800", {"tf32": 2048, "f16": 4096, "bf16": 4096}),
    ((9, 0), "H100|H200|GH200|H800", {"e4m3": 8192, "e5m2": 8192, "s8": 8192, "u8": 8192}),
    ((12, 0), ".*", {"f32": 256, "f64": 4}),
)


@dataclass(frozen=True)
class Workload:
    flops: float = 0  # 0 where unknown
    bytes: float = 0
    dtype: DType | None = None  # whose rate limits it; None: the narrowest input's
    is_sparse: bool = False  # 2:4, which doubles the rate


def peak_flops(facts: DeviceFacts, workload: Workload) -> float:
    """At the card's highest clock, which heavy work seldom keeps. 0 where unknown."""
    name = workload.dtype.name.removeprefix("c") if workload.dtype else ""
    for capability, cards, rates in _RATES:
        if capability == facts.capability and name in rates and re.search(rf"\b({cards})\b", facts.name):
            return rates[name] * (1 + workload.is_sparse) * facts.sm_count * facts.clock_hz
    return 0
