"""The instruments that need a GPU, against stand-ins. CUPTI's list of metrics and its line tables are the real ones."""

import ctypes
import math
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
from cuda.bindings import driver as cu

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.compiler.toolkit import header_folders
from pipeline.config.request import load_request
from pipeline.device.cuda import activity, cupti, range_profiler
from pipeline.device.cuda.telemetry import Telemetry
from pipeline.errors import ConfigError, Status
from pipeline.measure import kernel_time
from pipeline.measure.counters import Counters
from pipeline.measure.energy import Energy, rate
from pipeline.measure.gpu_counters import METRICS
from pipeline.measure.instrument import Trial
from pipeline.measure.peaks import Workload
from pipeline.measure.speed import Speed
from pipeline.measure.timing import Contender, Timer
from pipeline.resources import KERNELS
from pipeline.results.record import Outcome

MEMSET, KERNEL = 2, 10
NOT_PERMITTED = 35
ONE_KERNEL = {
    "gpu__time_duration.sum": 5000,
    "smsp__inst_executed.sum": 100,
    "smsp__thread_inst_executed.sum": 1600,
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": 310,
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared.sum": 320,
    "smsp__sass_data_bytes_mem_global_op_ld.sum": 256,
    "smsp__sass_l1tex_t_sectors_pipe_lsu_mem_global_op_ld.sum": 32,
    "dram__bytes.avg.pct_of_peak_sustained_elapsed": 85,
    "smsp__warps_active.sum": 1000,
    "smsp__warps_issue_stalled_long_scoreboard.sum": 700,
    "smsp__warps_issue_stalled_barrier.sum": 10,
    "lts__t_sectors.sum": 9,
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    path = tmp_path_factory.mktemp("cupti") / "stand_in.so"
    folders = (f"-I{folder}" for folder in (Path(cupti.library()._name).parents[1] / "include", *header_folders()))
    source = Path(__file__).with_name("stand_in_cupti.cpp")
    subprocess.run(["g++", "-w", "-shared", "-fPIC", "-Wl,-Bsymbolic", *folders, source, "-o", path], check=True)
    return ctypes.CDLL(str(path))


class Gpu:
    """A device whose kernels are only noted, and whose events add 4 us."""

    def __init__(self, library, facts):
        self.library, self.facts, self.log, self.nanoseconds = library, facts, [], 0

    def run(self, name, nanoseconds, gap=1000, kind=KERNEL, is_in_graph=False):
        self.log.append(name)
        self.nanoseconds += nanoseconds
        self.library.run(kind, name.encode(), ctypes.c_uint64(nanoseconds), ctypes.c_int64(gap), is_in_graph)

    def synchronize(self):
        pass

    def time(self, samples):
        times = []
        for prepare, work in samples:
            prepare()
            self.nanoseconds = 4000
            work()
            times.append(self.nanoseconds / 1e6)
        return times

    def trial(self, work, *overrides):
        config = load_request(None, ["timing=warm", *overrides]).base
        subject = Contender(work, lambda: self.run("restore", 700), lambda: self.run("reset", 900))
        return Trial(config, self, Timer(self), {}, Workload(), subject, {}, Outcome(Status.PASSED))


@pytest.fixture
def gpu(built, hopper, monkeypatch):
    real = cupti.library()

    class Library:
        def __getattr__(self, name):
            return getattr(built if hasattr(built, name) else real, name)

    device = Gpu(built, hopper)
    built.refuse(0)
    built.cuptiUnsubscribe(None)
    for name, value in ONE_KERNEL.items():
        built.set_metric(name.encode(), ctypes.c_double(value))
    for module in (cupti, activity):
        monkeypatch.setattr(module, "library", Library)
    catalogue = range_profiler.Catalogue
    monkeypatch.setattr(range_profiler, "Catalogue", lambda chip, available: catalogue(chip))
    monkeypatch.setattr(range_profiler, "catalogue_of", range_profiler.catalogue_of.__wrapped__)
    monkeypatch.setattr(cu, "cuCtxGetCurrent", lambda: (0, 1))
    monkeypatch.setattr(cu, "cuCtxSynchronize", lambda: (0,))
    monkeypatch.setattr(kernel_time, "bind", lambda _, launch, __: lambda: device.run(launch.build.entry, 900))
    monkeypatch.setattr(Timer, "overhead_ms", lambda *_: 0.004)
    monkeypatch.setattr(Telemetry, "read", lambda _: {})
    monkeypatch.setattr(Telemetry, "_handle", object())
    return device


def test_kernel_time_leaves_out_events_gaps_and_restoring_and_counts_an_overlap_once(gpu):
    def work():
        gpu.run("clear", 1000, kind=MEMSET)
        gpu.run("first", 5000)
        gpu.run("overlapping", 3000, gap=-2000)

    found = Speed().measure(gpu.trial(work))
    assert (found["kernel_time_ms"], found["launches"], found["time_ms"]) == (0.007, 3, 0.013)


def test_under_another_profiler_there_is_no_kernel_time_and_the_timing_says_why(gpu):
    trial = gpu.trial(lambda: gpu.run("kernel", 5000))
    assert "kernel_time_ms" in Speed().measure(trial)
    assert gpu.library.cuptiSubscribe(None, None, None) == 0  # the bed has left the place free
    assert {"time_ms", "kernel_time_ms"} & Speed().measure(trial).keys() == {"time_ms"}
    assert "another profiler" in trial.outcome.timing["kernel_time"]


@pytest.mark.parametrize("is_in_graph", [False, True])
def test_counts_add_up_over_a_runs_kernels_and_leave_out_the_restoring(gpu, is_in_graph):
    trial = gpu.trial(
        lambda: [gpu.run("kernel", 5000, is_in_graph=is_in_graph) for _ in range(2)],
        "profile.metrics=[lts__t_sectors.sum]",
    )
    found = Counters([]).measure(trial)
    assert (found["counters.bank_conflicts"], found["counters.instructions"]) == (620, 200)
    assert (found["counters.global_load_efficiency"], found["counters.warp_efficiency"]) == (0.25, 0.5)
    assert found["counters.lts__t_sectors.sum"] == 18
    assert "counters.global_store_efficiency" not in found
    assert gpu.log[-9:] == ["reset", "kernel", "kernel"] * 3


def test_a_graphs_share_of_peak_is_over_its_kernels_own_time(gpu):
    for name, value in {"dram__bytes.avg": 3500, "dram__bytes.avg.peak_sustained_elapsed.per_second": 1e9}.items():
        gpu.library.set_metric(name.encode(), ctypes.c_double(value))
    found = Counters([]).measure(gpu.trial(lambda: gpu.run("kernel", 5000, is_in_graph=True)))
    assert found["counters.busy.dram"] == pytest.approx(0.7)


def test_the_diagnosis_names_the_limit_the_stall_and_the_line(gpu, hopper):
    binary = compile_kernel(Build(KERNELS / "measure" / "spin.cu", "spin"), hopper)
    found = Counters([binary.path]).measure(gpu.trial(lambda: gpu.run(binary.lowered_name, 5000)))
    assert (found["counters.limit"], found["counters.stalls.long_scoreboard"]) == ("dram", 0.7)
    assert found["counters.stalls.barrier"] == 0.01  # or the case with least of it could not win
    assert found["counters.diagnosis"].splitlines() == [
        "Limited by DRAM, at 85% of peak.",
        "Of their time, warps wait 70% for global or local memory.",
        "Bank conflicts take 97% of shared memory's turns.",
        "Global loads use 25% of the 32-byte sectors that they touch.",
        "On average 16.0 of a warp's 32 lanes are active.",
        "Warps spend most time at:",
        "  spin.cu:4: 100%, chiefly for global or local memory | "
        "__global__ void spin(unsigned long long duration_ns) {",
    ]


def test_where_counters_are_not_permitted_one_warning_gives_the_remedy(gpu):
    gpu.library.refuse(NOT_PERMITTED)
    trial = gpu.trial(lambda: gpu.run("kernel", 5000))
    assert Counters([]).measure(trial) == {}
    [warning] = trial.outcome.warnings
    assert "NVreg_RestrictProfilingToAdminUsers=0" in warning and "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES" in warning


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("dram__bytes_red.sum", "Did you mean dram__bytes_read?"),
        ("dram__bytes", "Add a suffix: dram__bytes.avg"),
        ("dram__bytes.summ", "Did you mean dram__bytes.sum?"),
        ("zzz", "ncu --query-metrics"),
    ],
)
def test_an_unknown_metric_is_refused_with_the_nearest(gpu, name, advice):
    with pytest.raises(ConfigError) as refusal:
        Counters([]).measure(gpu.trial(lambda: gpu.run("kernel", 5000), f"profile.metrics=[{name}]"))
    assert str(refusal.value).startswith("profile.metrics: ") and advice in str(refusal.value)


@pytest.mark.parametrize("chip", ["TU102", "GA100", "AD102", "GH100", "GB100"])
def test_every_architecture_has_the_metrics_but_for_features_that_it_lacks(chip):
    catalogue = range_profiler.Catalogue(chip.encode())
    lacking = [name for name in METRICS if name not in catalogue]
    assert all(any(word in name for word in ("gmma", "ldgsts", "imc_miss")) for name in lacking)
    assert chip != "GH100" or not lacking


@pytest.mark.parametrize("phase", [0, 0.03, 0.33, 0.61])
def test_power_is_read_through_the_counters_steps_and_a_limiters_swings(phase):
    """An H100 at its limit swings by a fifth, about once a second."""

    def counter(now):
        now = math.floor((now + phase) * 10) / 10
        return 700 * now + 140 * 0.9 / math.tau * math.sin(math.tau * now / 0.9)

    series = [(step * 0.013, counter(step * 0.013)) for step in range(200)]
    assert rate(series, 0.5, 2.5) == pytest.approx(700, rel=0.01)


@pytest.mark.parametrize(
    ("is_in_place", "time_ms", "warns"), [(False, 1.7, False), (True, 2, False), (False, 1.2, True)]
)
def test_energy_is_that_of_one_run_without_the_restoring(gpu, monkeypatch, is_in_place, time_ms, warns):
    """The card draws 300 W in the kernel's 2 ms and 100 W in the restoring's 1 ms, by a clock of its own."""
    card = SimpleNamespace(seconds=0, joules=0)

    def load(seconds, watts):
        card.seconds, card.joules = card.seconds + seconds, card.joules + seconds * watts
        time.sleep(seconds / 4)

    monkeypatch.setattr("pipeline.measure.energy.time", SimpleNamespace(perf_counter=lambda: card.seconds))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetTotalEnergyConsumption", lambda _: 1e3 * card.joules)
    trial = replace(
        gpu.trial(None, "profile.window_s=1"), subject=Contender(lambda: load(0.002, 300), lambda: load(0.001, 100))
    )
    trial.outcome.metrics["time_ms"] = time_ms
    assert Energy(is_in_place).measure(trial) == pytest.approx({"energy_j": 0.6, "power_w": 300}, rel=0.03)
    assert any("may be too high" in warning for warning in trial.outcome.warnings) == warns


def test_a_card_with_no_energy_counter_gives_a_warning(gpu, monkeypatch):
    def lacking(_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    monkeypatch.setattr(pynvml, "nvmlDeviceGetTotalEnergyConsumption", lacking)
    trial = gpu.trial(lambda: None)
    assert Energy(False).measure(trial) == {}
    assert "NVML has no energy counter" in trial.outcome.warnings[0]
