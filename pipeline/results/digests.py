"""What `compare` needs of a case beyond its summary row. A file keeps all of these in one dataset, since opening each
case's own groups takes a hundred times as long."""

import json
import math
import sys
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from pipeline.results.columns import without_old_names
from pipeline.results.format import source_hash
from pipeline.results.record import CaseRecord, Value

_Z_99 = 2.58
_ENOUGH_FOR_QUARTERS = 20


class Timing(NamedTuple):
    median: float
    uncertainty: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Timing":
        """The uncertainty is half the median's 99% interval, or half of how far it wandered if that is more.

        The interval lies between order statistics. It assumes no distribution, but does assume independent samples,
        and those of a GPU at its power cap follow the clock up and down.
        """
        ordered, count = sorted(samples), len(samples)
        outside = max(0, math.floor((count + 1 - _Z_99 * math.sqrt(count)) / 2))
        width = ordered[-1 - outside] - ordered[outside]
        if count >= _ENOUGH_FOR_QUARTERS:
            quarters = [median(samples[count * part // 4 : count * (part + 1) // 4]) for part in range(4)]
            width = max(width, max(quarters) - min(quarters))
        return cls(median(ordered), width / 2)


class Digest(NamedTuple):
    """Its texts stay JSON until they are used, which keeps those of a long sweep small."""

    origin: str  # the hashes of its sources, those of its input files, and its provenance; most cases share one
    time_ms: Value | None  # tells whether a version that keeps no digests has run the case again
    findings: str

    @classmethod
    def of(cls, record: CaseRecord) -> "Digest":
        sources = {path: source_hash(text) for path, text in record.sources.items()}
        outcome = record.outcome
        series = without_old_names(outcome.samples)
        timings = {name: Timing.of(samples) for name, samples in series.items() if min(samples, default=0) > 0}
        origin = json.dumps([sources, record.data_files, record.provenance])
        return cls(sys.intern(origin), outcome.metrics.get("time_ms"), json.dumps([outcome.checksums, timings]))

    def unpack(self) -> tuple[dict[str, str], dict[str, Timing]]:
        """The tensors' checksums, and the timing of each series of valid samples."""
        checksums, timings = json.loads(self.findings)
        return checksums, {name: Timing(*timing) for name, timing in timings.items()}


def encode(digests: dict[str, Digest]) -> bytes:
    by_origin: dict[str, dict[str, object]] = {}
    for case, digest in digests.items():
        by_origin.setdefault(digest.origin, {})[case] = digest[1:]
    return json.dumps(by_origin).encode()


def decode(data: bytes) -> dict[str, Digest]:
    by_origin = json.loads(data)
    return {case: Digest(origin, *rest) for origin in by_origin for case, rest in by_origin[origin].items()}
