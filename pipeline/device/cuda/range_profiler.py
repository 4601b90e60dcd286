"""A GPU's hardware counters, read in this process. The names are those of `ncu --query-metrics`."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from typing import Any

from cuda.bindings import driver as cu

from pipeline.device.cuda.activity import Span
from pipeline.device.cuda.cupti import request
from pipeline.device.cuda.driver import check
from pipeline.device.protocol import Work
from pipeline.errors import NotSupported

_EACH_KERNEL, _ONE_RANGE = 1, 2
_WE_REPLAY = 3  # CUPTI's own replay would save and restore all of the GPU's memory
_KINDS_OF_METRIC = 3


class Catalogue:
    """The metrics of one chip. It needs no GPU."""

    def __init__(self, chip: bytes, available: Any = None) -> None:
        self._chip, self._available = chip, available

    def new_host(self) -> int:
        return request("ProfilerHostInitialize", chip=self._chip, available=self._available).host

    @cached_property
    def _host(self) -> int:
        return self.new_host()

    @cached_property
    def bases(self) -> dict[str, int]:
        """Each name without its suffix, and its kind."""
        lists = (request("ProfilerHostGetBaseMetrics", host=self._host, kind=kind) for kind in range(_KINDS_OF_METRIC))
        return {name.decode(): found.kind for found in lists for name in found.names[: found.count]}

    def completions(self, base: str) -> list[str]:
        if base not in self.bases:
            return []
        found = request("ProfilerHostGetSubMetrics", host=self._host, kind=self.bases[base], name=base.encode())
        return [base + suffix.decode() for suffix in found.names[: found.count]]

    def __contains__(self, name: str) -> bool:
        return name in self.completions(name.partition(".")[0])

    def describe(self, name: str) -> str:
        return request("ProfilerHostGetMetricProperties", host=self._host, name=name.encode()).description.decode()


class Schedule:
    """Some metrics, dealt among as many replays as the hardware needs."""

    def __init__(self, catalogue: Catalogue, names: Sequence[str]) -> None:
        self._names, self._host = names, catalogue.new_host()
        self._listed = {"names": (ctypes.c_char_p * len(names))(*map(str.encode, names)), "count": len(names)}
        request("ProfilerHostConfigAddMetrics", host=self._host, **self._listed)
        self._config = ctypes.create_string_buffer(request("ProfilerHostGetConfigImageSize", host=self._host).size)
        request("ProfilerHostGetConfigImage", host=self._host, **_image(self._config))

    def collect(self, prepare: Work, work: Work, kernels: Sequence[Span]) -> list[dict[str, float]]:
        """Each kernel's values, as ncu gives them; or those of a whole graph, whose kernels cannot be told apart."""
        is_graph = any(span.is_in_graph for span in kernels)
        ranges = 1 if is_graph else len(kernels)
        with _profiling():
            counts = self._replay_all(prepare, work, ranges, is_graph)
            if request("RangeProfilerGetCounterDataInfo", **_image(counts)).ranges != ranges:
                raise NotSupported("the runs did not all launch the same kernels")
            return [self._evaluate(counts, index) for index in range(ranges)]

    def _replay_all(self, prepare: Work, work: Work, ranges: int, is_graph: bool) -> ctypes.Array:
        """The profiler is on only meanwhile, so it slows nothing that is timed."""
        profiler = request("RangeProfilerEnable", context=int(check(cu.cuCtxGetCurrent()))).profiler
        ask = partial(request, profiler=profiler)
        try:
            size = ask("RangeProfilerGetCounterDataSize", ranges=ranges, nodes=ranges, **self._listed).size
            counts = ctypes.create_string_buffer(size)
            ask("RangeProfilerCounterDataImageInitialize", **_image(counts))
            config = {
                "config": self._config,
                "config_size": len(self._config),
                "levels": 1,
                "first_level": 1,
                "level": 1,
            }
            modes = {"range_mode": _ONE_RANGE if is_graph else _EACH_KERNEL, "replay_mode": _WE_REPLAY}
            ask("RangeProfilerSetConfig", ranges=ranges, **config, **modes, **_image(counts))
            is_done = False
            while not is_done:
                prepare()
                check(cu.cuCtxSynchronize())
                ask("RangeProfilerStart")
                if is_graph:
                    ask("RangeProfilerPushRange", name=b"run")
                work()
                if is_graph:
                    ask("RangeProfilerPopRange")
                check(cu.cuCtxSynchronize())
                is_done = ask("RangeProfilerStop").is_done
            ask("RangeProfilerDecodeData")
            return counts
        finally:
            with suppress(NotSupported):  # a fault in the kernel is the thing to report
                ask("RangeProfilerDisable")

    def _evaluate(self, counts: ctypes.Array, index: int) -> dict[str, float]:
        values = (ctypes.c_double * len(self._names))()
        where = {"host": self._host, "range": index, **_image(counts)}
        request("ProfilerHostEvaluateToGpuValues", values=values, **where, **self._listed)
        return dict(zip(self._names, values, strict=True))


schedule = cache(Schedule)


@cache
def catalogue_of(ordinal: int) -> Catalogue:
    with _profiling():
        available = ctypes.create_string_buffer(request("ProfilerGetCounterAvailability").size)
        request("ProfilerGetCounterAvailability", **_image(available))
        return Catalogue(request("DeviceGetChipName", ordinal=ordinal).chip, available)


@contextmanager
def _profiling() -> Iterator[None]:
    request("ProfilerInitialize")
    yield
    request("ProfilerDeInitialize")


def _image(buffer: ctypes.Array) -> dict[str, object]:
    return {"data": buffer, "size": len(buffer)}
