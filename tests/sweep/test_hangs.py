import os
import signal
import subprocess
import time
from pathlib import Path
from uuid import uuid4

import pytest

from pipeline.sweep import pool

SLOW_COMPILE = Path(__file__).with_name("slow_compile.yaml")
ENDLESS = "kernel.params.DEPTH=30"


def processes_marked(mark):
    """Those whose environment has the mark, each with its command line."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if mark.encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "cmdline").read_text()
        except OSError:
            continue
    return found


@pytest.fixture
def start(bed):
    """Starts a sweep, and afterwards checks that none of its processes is left."""
    mark = uuid4().hex

    def start_sweep(*words):
        return subprocess.Popen(
            bed.command(*words),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"MARK": mark, "COLUMNS": "200"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    yield start_sweep
    end = time.monotonic() + 20
    while (left := processes_marked(mark)) and time.monotonic() < end:
        time.sleep(0.05)
    for process_id in left:
        os.kill(process_id, signal.SIGKILL)
    assert not left


def read_until(process, text):
    return next(line for line in process.stdout if text in line)


def test_a_slow_compile_times_out_alone(bed):
    bed.experiment = SLOW_COMPILE
    assert bed.sweep("device=host", "kernel.params.DEPTH=2,3", "output.path=warm.h5") == 0
    assert bed.sweep("device=host", "kernel.params.DEPTH=2,30,3", "kernel.compile_timeout_s=0.5") == 1
    assert bed.column("status") == ["passed", "timeout", "passed"]
    assert "slow_compile.cu was still running after 0.5 s (kernel.compile_timeout_s)" in bed.column("message")[1]


def test_a_resume_repeats_a_timeout_only_if_its_limit_was_raised(bed, capsys):
    bed.copy_experiment()  # so that it is not in the cache
    words = ["output.resume=true", "kernel.compile_timeout_s=0.001"]
    assert [bed.sweep(*words), bed.sweep(*words, "verify.timeout_s=9999")] == [1, 1]
    assert "1 finished earlier" in capsys.readouterr().out
    assert bed.sweep("output.resume=true") == 0
    assert bed.column("status") == ["passed"]


@pytest.mark.parametrize(
    ("ending", "compiler"), [(signal.SIGINT, "nvrtc"), (signal.SIGKILL, "nvrtc"), (signal.SIGINT, "nvcc")]
)
def test_a_slow_compile_is_named_and_ends_with_the_run(bed, start, ending, compiler):
    bed.experiment = SLOW_COMPILE
    with start("device=host", ENDLESS, f"kernel.compiler={compiler}") as process:
        assert "kernel.compile_timeout_s is 300" in read_until(
            process, "Waiting for the compilation of slow_compile.cu"
        )
        process.send_signal(ending)
        assert process.wait(20) == (130 if ending == signal.SIGINT else -ending)
        assert "Traceback" not in process.stdout.read()


def test_a_reference_that_hangs_is_named_and_times_out_alone(bed, start):
    with start("problem.a=1,2,3", "verify.function=unruly.py:slow_reference", "verify.timeout_s=5") as process:
        notice = read_until(process, "Waiting for the reference")
        process.communicate(timeout=90)
    assert "unruly.py" in notice
    assert bed.column("status") == ["passed", "timeout", "passed"]
    assert "the reference in unruly.py was still running after 5 s (verify.timeout_s)" in bed.column("message")[1]


def test_a_stage_that_hangs_is_bound_by_the_limit_for_python_and_not_the_kernels(bed):
    assert bed.sweep("problem.a=2", bed.stage("sleep"), "verify.timeout_s=0.5", "device.timeout_s=0.1") == 1
    assert "the stage unruly.sleep was still running after 0.5 s" in bed.column("message")[0]


def test_a_program_that_a_worker_started_ends_with_the_run(bed, start):
    with start(bed.stage("hang_in_a_program")) as process:
        while not Path("log").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()


def test_a_kernel_in_the_cache_starts_no_compiler(bed, monkeypatch):
    assert bed.sweep("output.path=warm.h5") == 0
    monkeypatch.setattr(pool, "Child", None)
    assert bed.sweep() == 0


@pytest.mark.parametrize(("kills", "status"), [(1, "passed"), (2, "compile_error")])
def test_a_compiler_killed_from_outside_gets_one_retry(bed, monkeypatch, kills, status):
    assert bed.sweep("output.path=warm.h5") == 0
    bed.copy_experiment()
    started = []

    class Doomed(pool.Child):
        def __init__(self, module):
            super().__init__(module)
            started.append(self)
            if len(started) <= kills:
                self.kill()

    monkeypatch.setattr(pool, "Child", Doomed)
    bed.sweep()
    assert (bed.column("status"), len(started)) == ([status], 2)


@pytest.mark.parametrize(("kills", "status"), [(1, "passed"), (5, "runtime_error")])
def test_a_worker_killed_from_outside_gets_one_retry(bed, start, kills, status):
    with start("problem.a=1,2,3", bed.stage("die", times=kills)) as process:
        process.communicate(timeout=90)
    assert bed.column("status") == ["passed", status, "passed"]
    assert bed.log() == ["ran", "ran"]


def test_a_worker_that_crashes_gets_no_retry(bed):
    assert bed.sweep(bed.stage("crash")) == 1
    assert "SIGABRT" in bed.column("message")[0]
    assert bed.log() == ["ran"]


def test_a_sweep_needs_no_call_that_conda_forges_python_lacks(bed, monkeypatch):
    for name in ("memfd_create", "pidfd_open", "eventfd", "copy_file_range", "getrandom"):
        monkeypatch.delattr(os, name, raising=False)
    assert bed.sweep("problem.a=1,2") == 0
