"""The instrument that measures one run's energy, as the card's power over the rate of runs under steady load."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Event

from pipeline.device.protocol import Work
from pipeline.errors import NotSupported
from pipeline.measure.instrument import Trial
from pipeline.results.columns import Column
from pipeline.results.record import Value

_SETTLING = 0.25  # of the window, before it
_MOST_SLOWING = 1.5  # the power limit alone slows an H100 by about 1.2
_BATCH_S = 0.02
_READING_INTERVAL_S = 0.01

Series = Sequence[tuple[float, float]]  # a running total, by time


class Energy:
    columns = (
        Column(
            "energy_j", "joules", "The whole card's energy for one run", "number", "lower", True, "energy", "{} J a run"
        ),
        Column("power_w", "watts", "The card's power while it runs", "number", "lower", True, "energy", "{} W"),
    )

    def __init__(self, needs_restoring: bool) -> None:
        self._needs_restoring = needs_restoring

    def measure(self, trial: Trial) -> dict[str, Value]:
        try:
            joules, seconds = self._one_run(trial)
        except NotSupported as cause:
            trial.outcome.warnings.append(f"profile: energy is not measured, since {cause}.")
            return {}
        if float(trial.outcome.metrics.get("time_ms", math.inf)) / 1e3 * _MOST_SLOWING < seconds:
            trial.outcome.warnings.append(
                "energy_j may be too high: its runs came far slower than time_ms. Another program is using the GPU, "
                "or the kernel is too short to keep it busy, or the clock fell."
            )
        return {"energy_j": joules, "power_w": joules / seconds}

    def _one_run(self, trial: Trial) -> tuple[float, float]:
        if not trial.device.facts.is_gpu:
            raise NotSupported("only a GPU reports it")
        subject = trial.subject
        if not self._needs_restoring:
            joules, seconds = _cost(trial, subject.run)
        else:
            restoring = _cost(trial, subject.restore)
            both = _cost(trial, subject.restore, subject.run)
            joules, seconds = both[0] - restoring[0], both[1] - restoring[1]
        with trial.timer.watch():
            subject.reset()
            subject.run()
            trial.device.synchronize()
        if joules <= 0 or seconds <= 0:
            raise NotSupported("it was too little to show. Raise profile.window_s, or use a larger problem")
        return joules, seconds


def rate(series: Series, start: float, end: float) -> float:
    """The mean slope, weighted towards the middle. That cancels the counter's steps, and a power limiter's swings."""
    rise = run = 0.0
    for (before, low), (after, high) in pairwise(series):
        phase = ((before + after) / 2 - start) / (end - start)
        weight = math.sin(math.pi * phase) ** 2 if 0 < phase < 1 else 0
        rise, run = rise + weight * (high - low), run + weight * (after - before)
    return rise / run


def _cost(trial: Trial, *steps: Work) -> tuple[float, float]:
    """The joules and seconds that the steps take, when they are repeated without a pause."""
    read, window_s, ended = trial.timer.telemetry.energy_j, trial.config.profile.window_s, Event()

    def readings() -> Series:
        series = []
        while not ended.wait(_READING_INTERVAL_S):
            joules = read()
            series.append((time.perf_counter(), joules))
        return series

    read()  # fails at once, if it will
    with ThreadPoolExecutor(1) as thread:  # a reading takes milliseconds, in which the GPU would run dry
        energy = thread.submit(readings)
        try:
            start = _repeat(trial, steps, _SETTLING * window_s)[-1][0]
            runs = _repeat(trial, steps, window_s)
        finally:
            ended.set()
    seconds = 1 / rate(runs, start, runs[-1][0])
    return rate(energy.result(), start, runs[-1][0]) * seconds, seconds


def _repeat(trial: Trial, steps: tuple[Work, ...], seconds: float) -> Series:
    runs, batch = [(time.perf_counter(), 0)], 1
    while runs[-1][0] < runs[0][0] + seconds:
        with trial.timer.watch():
            for step in steps * batch:
                step()
            trial.device.synchronize()
        runs.append((time.perf_counter(), runs[-1][1] + batch))
        batch = max(1, min(4 * batch, int(batch * _BATCH_S / (runs[-1][0] - runs[-2][0]))))
    return runs
