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
