import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from pipeline.errors import ConfigError
from pipeline.results.reader import open_results
from pipeline.sweep.planner import plan_point
from pipeline.sweep.space import Point

RESUME = "output.resume=true"


def finished(path):
    try:
        with open_results(path) as results:
            return set(results.table["case"])
    except ConfigError:
        return set()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def case_id(bed, *words):
    return plan_point(bed.request(*words), Point(), []).case


def test_an_id_ignores_the_folder_and_how_the_case_is_launched(bed):
    original = case_id(bed)
    bed.copy_experiment()
    assert case_id(bed, "output.tensors=all", "sweep.launcher=ray", "device.ids=[0]") == original
    assert case_id(bed, f"kernel.source={bed.experiment.with_suffix('.cu')}") == original
    assert original not in (case_id(bed, "seed=1"), case_id(bed, "device.arch=sm_80"))


def test_an_id_covers_the_contents_of_a_data_file(bed):
    ids = set()
    for values in (np.zeros(40), np.ones(40), np.zeros(40)):
        np.save("x.npy", values)
        ids.add(case_id(bed, "tensors.x.init={kind:file,path:x.npy}"))
    assert len(ids) == 2


def test_resume_runs_only_the_rest_and_an_edited_header_is_never_answered_from_the_file(bed, capsys):
    bed.copy_experiment()
    assert bed.sweep("problem.a=1,2") == 0
    assert bed.sweep("problem.a=1,2,3") == 2
    assert bed.sweep("problem.a=1,2,3", RESUME) == 0
    assert "2 finished earlier" in capsys.readouterr().out

    header = bed.experiment.with_suffix(".cuh")
    header.write_text(header.read_text().replace("a * x", "a + x"))
    assert bed.sweep("problem.a=1,2,3", RESUME) == 1
    assert bed.column("status") == ["passed"] * 3 + ["incorrect"] * 3
    assert bed.column("superseded") == [True] * 3 + [False] * 3


def test_a_sweep_killed_at_20_random_moments_resumes_to_an_undisturbed_one(bed):
    words = ["problem.a=range(150)", "kernel.params.FAULT=0,3", "kernel.params.BLOCK=32,64", RESUME]
    assert bed.sweep(*words) == 1
    undisturbed, bed.path = bed.cases(), bed.path.with_name("killed.h5")

    chance, done = random.Random(0), set()
    for kill in range(20):
        with subprocess.Popen(bed.command(*words), stdout=subprocess.PIPE) as process:
            process.stdout.readline()  # the file is open, and the worker is starting
            if kill % 4 and len(done) < len(undisturbed):
                wait_until(lambda done=done: len(finished(bed.path)) > len(done))
            time.sleep(chance.uniform(0, 0.04))
            if kill % 5 == 4:  # so that the kill lands while the file is being published
                process.send_signal(signal.SIGINT)
                time.sleep(chance.uniform(0, 0.3))
            process.kill()
        assert process.returncode in (-signal.SIGKILL, -signal.SIGINT, 130)
        before, done = done, finished(bed.path)
        assert before <= done

    assert 0 < len(done) < len(undisturbed)
    assert bed.sweep(*words) == 1
    assert bed.cases() == undisturbed


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_hung_worker_ends_with_its_parent_and_finished_cases_stay(bed, ending):
    with subprocess.Popen(
        bed.command("kernel.params.FAULT=0,2"),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: finished(bed.path))
        [worker] = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.killpg(process.pid, ending)  # as a terminal does
        output = process.stdout.read()
    wait_until(lambda: not is_alive(worker))
    assert len(finished(bed.path)) == 1
    assert "Traceback" not in output
    if ending == signal.SIGINT:
        assert process.returncode == 130
        assert RESUME in output


def test_a_full_disk_ends_the_run_with_a_message_and_loses_no_finished_case(bed):
    words = ["problem.a=range(60)", RESUME]
    assert bed.sweep("problem.a=0", "output.path=warm.h5") == 0
    run = subprocess.run(
        bed.command(*words),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)),
    )
    assert (run.returncode, "Traceback" in run.stderr, RESUME in run.stderr) == (2, False, True)
    assert 0 < len(finished(bed.path)) < 60
    assert bed.sweep(*words) == 0
    assert bed.column("status") == ["passed"] * 60
