from pathlib import Path

import pytest

SWEEP = (
    "problem.a=2.5,1,2",
    "kernel.params.FAULT=0,3",
    "kernel.params.BLOCK=32,64",
    "sweep.constraints=['a < BLOCK / 20']",
)
OPTIONS = {"submitit": ["sweep.submitit.cluster=local"], "ray": []}
WHERE = {"submitit": "submitit's local executor", "ray": "Ray, at 127.0.0.1:"}


@pytest.mark.parametrize("launcher", OPTIONS)
def test_every_launcher_gives_the_same_cases_and_checksums(bed, capsys, launcher):
    pytest.importorskip(launcher)
    assert bed.sweep(*SWEEP) == 1
    local, bed.path = bed.cases(), Path("cluster.h5").absolute()
    assert len(local) == 8
    assert bed.sweep(*SWEEP, f"sweep.launcher={launcher}", "sweep.batch_size=6", *OPTIONS[launcher]) == 1
    assert bed.cases() == local
    assert WHERE[launcher] in capsys.readouterr().out
    assert sorted(file.name for file in Path.cwd().iterdir()) == ["cluster.h5", "results.h5"]


def test_batches_that_outlived_their_parent_are_merged_on_resume_and_a_winner_is_named(bed, capsys):
    pytest.importorskip("submitit")
    words = ["kernel.params.DELAY=50000000,0", "timing.enabled=true", "timing.samples=3"]
    assert bed.sweep(*words, "sweep.leaders=0", "output.path=results.h5.batches/batch-1/results.h5") == 0
    words += ["sweep.launcher=submitit", *OPTIONS["submitit"]]
    assert bed.sweep(*words) == 2
    assert bed.sweep(*words, "output.resume=true") == 0
    output = capsys.readouterr().out
    assert "2 finished earlier" in output
    assert "Winner: DELAY=0" in output


def test_a_job_at_its_time_limit_is_requeued_and_goes_on_where_it_stopped(bed):
    words = ["problem.a=1,2,3", bed.stage("reach_the_time_limit"), "sweep.launcher=submitit", *OPTIONS["submitit"]]
    assert bed.sweep(*words, "sweep.submitit.timeout_min=5", "verify.thorough=none") == 0
    assert bed.column("status") == ["passed"] * 3
    assert bed.log()[-2:] == ["2", "3"]
    assert bed.log().count("2") == 2


@pytest.mark.parametrize(("visible", "given"), [("5,GPU-cd", ["5"]), ("", [])])
def test_a_local_job_takes_its_gpu_from_those_that_are_visible(bed, monkeypatch, visible, given):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    launcher = ["sweep.launcher=submitit", *OPTIONS["submitit"], "sweep.submitit.gpus_per_node=1"]
    assert bed.sweep(bed.stage("note_gpus"), *launcher) == 0
    assert bed.log() == given


@pytest.mark.parametrize("name", ["ray_constants.ENABLE_RAY_CLUSTER", "node.Node.start_api_server"])
def test_a_ray_that_cannot_be_kept_to_this_machine_is_never_started(bed, monkeypatch, capsys, name):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    monkeypatch.delattr(f"ray._private.{name}")
    assert bed.sweep("sweep.launcher=ray") == 2
    assert "cannot be kept to this machine" in capsys.readouterr().err
