"""What timing samples say, and when there are enough of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, quantiles

_Z_95 = 1.96
# GPU events tick about every 32 ns, so a tighter interval cannot be had however long one samples.
RESOLUTION_MS = 0.00005


@dataclass(frozen=True)
class Estimate:
    median: float
    low: float  # 95% confidence interval of the median
    high: float
    spread: float  # interquartile range over the median


def estimate(samples: Sequence[float]) -> Estimate:
    """The interval lies between two order statistics, so it assumes no distribution."""
    ordered = sorted(samples)
    middle, count = median(ordered), len(ordered)
    outside = max(0, math.floor((count + 1 - _Z_95 * math.sqrt(count)) / 2) - 1)
    first, _, third = quantiles(ordered, method="inclusive") if count > 1 else (middle,) * 3
    return Estimate(middle, ordered[outside], ordered[count - 1 - outside], (third - first) / middle if middle else 0)


def is_steady(samples: Sequence[float], precision: float) -> bool:
    """True when the median is pinned down, or when many noisy samples have stopped moving it."""
    found = estimate(samples)
    allowed = max(precision * found.median, RESOLUTION_MS)
    if found.high - found.low <= 2 * allowed:
        return True
    count = len(samples)
    return count >= 100 and all(
        abs(median(samples[: count * part // 4]) - found.median) <= allowed for part in (1, 2, 3)
    )
