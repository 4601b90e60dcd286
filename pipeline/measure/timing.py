"""Timing a kernel, alone or interleaved with its peers."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from time import perf_counter
from typing import TYPE_CHECKING, Literal

from pipeline.compiler.program import Build
from pipeline.device.arguments import bind
from pipeline.device.launch import Launch, Pointer, Resident, Scalar
from pipeline.device.protocol import Device, Work
from pipeline.errors import NotSupported
from pipeline.measure.statistics import is_steady
from pipeline.resources import KERNELS
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec

if TYPE_CHECKING:
    from pipeline.device.cuda.telemetry import Telemetry

Mode = Literal["cold", "warm", "sustained", "once"]

EMPTY_BUILD = Build(KERNELS / "measure" / "timing.cu", "empty")
EVICT_BUILD = Build(KERNELS / "measure" / "timing.cu", "evict")
MARK_BUILD = Build(KERNELS / "measure" / "timing.cu", "kernelbed_mark")
_EVICTION_OVER_L2 = 2.5  # the L2 does not replace strictly oldest first
_BATCH_MS = 100  # keeps one wait far below any sensible timeout
_LARGEST_BATCH = 100


def nothing() -> None:
    pass


class Watch:
    """Bounds a worker's waits. This one, for a bench with no parent, bounds nothing."""

    def __call__(self, activity: str = "", compiles: bool = False) -> AbstractContextManager:
        """Around the kernel; or around an activity, such as a reference."""
        return nullcontext()

    def blaming(self, baseline: str) -> AbstractContextManager:
        """A fault, a crash or a timeout within it is this baseline's, and not the kernel's."""
        return nullcontext()


UNWATCHED = Watch()


@dataclass(frozen=True)
class Contender:
    work: Work
    restore: Work = nothing  # puts back what `work` changes in place
    reset: Work = nothing  # wipes the outputs too, so that the last launch has to write them afresh
    timed: Work | None = None  # the part of `work` that a sample covers, if not all
    obstacle: str = ""  # why it cannot be queued ahead of a GPU, so that its time includes the host's

    @property
    def run(self) -> Work:
        """The part that is measured."""
        return self.timed or self.work


@dataclass(frozen=True)
class Sampling:
    mode: Mode = "cold"
    warmup: int = 3
    min_samples: int = 10
    max_samples: int = 1000
    precision: float = 0.005
    budget_s: float = 0.5
    sustain_s: float = 1


class Timer:
    def __init__(self, device: Device, watch: Watch = UNWATCHED) -> None:
        self._device, self.watch = device, watch
        self._overheads: dict[Mode, float] = {}
        self._choices: dict[Hashable, int] = {}

    def race(self, contenders: Sequence[Contender], sampling: Sampling) -> list[list[float]]:
        """Each contender's samples, in milliseconds, taken in turn launch by launch."""
        round_ms = self._warm_up(contenders, sampling)
        batch_limit = max(1, min(_LARGEST_BATCH, int(_BATCH_MS / round_ms))) if round_ms else 1
        samples: list[list[float]] = [[] for _ in contenders]
        deadline = perf_counter() + sampling.budget_s
        while (taken := len(samples[0])) < sampling.max_samples:
            enough = taken >= sampling.min_samples
            if enough and (perf_counter() > deadline or all(is_steady(each, sampling.precision) for each in samples)):
                break
            count = min(taken if enough else sampling.min_samples - taken, sampling.max_samples - taken, batch_limit)
            for kept, new in zip(samples, self.rounds(contenders, count, sampling.mode, taken), strict=True):
                kept += new
            batch_limit = max(1, min(_LARGEST_BATCH, int(_BATCH_MS / max(sum(each[-1] for each in samples), 1e-3))))
        return samples

    def rounds(self, contenders: Sequence[Contender], count: int, mode: Mode, first: int = 0) -> list[list[float]]:
        """`count` samples of each. The order turns every round, so that nobody always follows the same peer."""
        order, queue = [], []
        for turn in range(count):
            for place in range(len(contenders)):
                order.append((first + turn + place) % len(contenders))
                contender = contenders[order[-1]]
                prepare = self.preparation(contender, mode, len(contenders), turn == count - 1)
                queue.append((prepare, contender.run))
        with self.watch():
            times = self._device.time(queue)
        return [[ms for ms, who in zip(times, order, strict=True) if who == index] for index in range(len(contenders))]

    def fastest(self, mode: Mode, key: Hashable, candidates: Sequence[Work]) -> Work:
        """Heats, then a final: a library's first candidate is often not its best. With `once`, nothing is run."""
        if mode != "once" and (key, mode) not in self._choices:
            runners = {}
            for index, work in enumerate(candidates):
                with suppress(NotSupported):
                    work()
                    runners[index] = Contender(work)
            for rounds, survivors in ((3, 3), (7, 1)):
                if len(runners) > survivors:
                    times = dict(zip(runners, map(median, self.rounds([*runners.values()], rounds, mode)), strict=True))
                    runners = {each: runners[each] for each in sorted(times, key=times.__getitem__)[:survivors]}
            self._choices[key, mode] = next(iter(runners), 0)
        return candidates[self._choices.get((key, mode), 0)]

    @cached_property
    def telemetry(self) -> "Telemetry":
        from pipeline.device.cuda.telemetry import Telemetry

        return Telemetry(self._device.facts)

    def overhead_ms(self, mode: Mode) -> float:
        """What an empty kernel measures: the fixed cost that is part of every sample."""
        if mode not in self._overheads:
            empty = bind(self._device, Launch(EMPTY_BUILD, (1, 1, 1), (1, 1, 1), ()), {})
            empty()
            self._overheads[mode] = median(self.rounds([Contender(empty)], 40, mode)[0])
        return self._overheads[mode]

    def _warm_up(self, contenders: Sequence[Contender], sampling: Sampling) -> float:
        """Returns how long a round takes, or 0 if there was none."""
        round_ms = 0.0
        deadline = perf_counter() + (sampling.sustain_s if sampling.mode == "sustained" else 0)
        left = sampling.warmup
        while left > 0 or perf_counter() < deadline:
            count = max(1, min(int(_BATCH_MS / round_ms), left if left > 0 else _LARGEST_BATCH)) if round_ms else 1
            round_ms = max(sum(each[-1] for each in self.rounds(contenders, count, sampling.mode)), 1e-3)
            left -= count
        return round_ms

    def preparation(self, contender: Contender, mode: Mode, peers: int = 1, is_last: bool = False) -> Work:
        """What comes before a sample."""
        steps = [contender.reset if is_last else contender.restore]
        if mode == "cold":
            steps.append(self._evict)
        elif mode == "warm" and peers > 1:  # a peer has just filled the L2 with its own data
            steps = [contender.restore, contender.run, *steps]
        if contender.obstacle:
            steps = [self._device.synchronize, *steps, self._device.synchronize]

        def prepare() -> None:
            for step in steps:
                step()

        return prepare

    @cached_property
    def _evict(self) -> Work:
        facts = self._device.facts
        if not facts.is_gpu:
            return nothing
        words = int(_EVICTION_OVER_L2 * facts.l2_bytes) // 16
        spec = TensorSpec.create("zeros", "u32", (4 * words,))
        zeros = TensorRef(self._device.allocate(spec.nbytes), spec)
        self._device.memset(zeros.pointer, 0, spec.nbytes)
        launch = Launch(EVICT_BUILD, Resident(), (512, 1, 1), (Pointer("zeros"), Scalar(words)))
        return bind(self._device, launch, {"zeros": zeros})
