from itertools import count
from statistics import median

import numpy as np
import pytest

from pipeline.compiler.program import Build
from pipeline.config.schema import TimingConfig
from pipeline.device.arguments import bind
from pipeline.device.launch import Launch, Scalar
from pipeline.measure.speed import _sampling
from pipeline.measure.timing import Contender, Sampling, Timer


class ScriptedDevice:
    """Its clock reads whatever the work returns."""

    def time(self, samples):
        return [(prepare(), work())[1] for prepare, work in samples]


def race(*works, **sampling):
    return Timer(ScriptedDevice()).race(
        [Contender(work) for work in works], Sampling("sustained", sustain_s=0, **sampling)
    )


def test_a_steady_kernel_stops_at_the_least_number_of_samples():
    assert race(lambda: 1.0) == [[1.0] * 10]


def test_a_noisy_kernel_is_sampled_until_its_median_is_known():
    rng = np.random.default_rng(1)
    (samples,) = race(lambda: rng.normal(1, 0.02), budget_s=60)
    assert 10 < len(samples) < 1000
    assert median(samples) == pytest.approx(1, abs=0.006)


def test_an_empty_budget_still_gives_the_least_number_of_samples():
    rising = count(1)
    assert race(lambda: float(next(rising)), budget_s=0) == [[float(value) for value in range(4, 14)]]


def test_the_host_gets_a_short_budget_unless_one_is_asked_for(host, hopper):
    assert _sampling(TimingConfig(), host.facts).budget_s < _sampling(TimingConfig(), hopper).budget_s == 0.5
    assert _sampling(TimingConfig(budget_s=2), host.facts).budget_s == 2


def test_peers_take_turns_and_each_goes_first_as_often():
    order = []
    ours, theirs = race(lambda: order.append("a") or 1.0, lambda: order.append("b") or 2.0, warmup=0)
    assert (ours, theirs) == ([1.0] * 10, [2.0] * 10)
    assert "".join(order) == "abba" * 5


def test_the_last_launch_follows_a_reset():
    log = []
    contender = Contender(lambda: log.append("work") or 1.0, lambda: log.append("restore"), lambda: log.append("reset"))
    Timer(ScriptedDevice()).race([contender], Sampling("warm"))
    assert log[-4:] == ["restore", "work", "reset", "work"]


@pytest.mark.gpu
def test_the_gate_keeps_a_slow_host_out_of_the_samples(gpu, tmp_path):
    """No speed is asserted: only that a pause of 20 ms on the host is not counted as the kernel's."""
    from time import sleep

    (tmp_path / "idle.cu").write_text("__global__ void idle(int) {}")
    idle = bind(gpu, Launch(Build(tmp_path / "idle.cu", "idle"), (1, 1, 1), (1, 1, 1), (Scalar(0),)), {})
    idle()
    assert min(gpu.time([(lambda: None, lambda: (sleep(0.02), idle()))] * 3)) < 10
