import pytest

from pipeline.errors import Status
from pipeline.results.record import Outcome
from pipeline.sweep.leaders import retime_leaders
from pipeline.sweep.ledger import entry_of
from pipeline.sweep.planner import plan_point
from pipeline.sweep.space import Point

DELAY = "kernel.params.DELAY"


def timed(time_ms, status=Status.PASSED):
    return Outcome(status, metrics={"time_ms": time_ms})


def test_leaders_run_again_until_the_least_time_is_from_a_second_run(bed, tmp_path):
    unverified, lucky, flaky, steady, slow = range(5)
    first = {
        unverified: timed(0.1, Status.NOT_VERIFIED),
        lucky: timed(1),
        flaky: timed(2),
        steady: timed(3),
        slow: timed(9),
    }
    second = {lucky: timed(8), flaky: Outcome(Status.INCORRECT), steady: timed(4)}

    class Scripted:
        def run(self, cases, blob_folder):
            return [(case, second[case.point.values[DELAY]]) for case in cases]

    request = bed.request("sweep.leaders=1")
    entries = [entry_of(plan_point(request, Point({DELAY: variant}), []), first[variant]) for variant in first]
    reruns = [entry for entry, _ in retime_leaders(request, entries, Scripted(), tmp_path)]
    assert [(entry.point.values[DELAY], entry.first_score, entry.can_win) for entry in reruns] == [
        (lucky, 1, True),
        (flaky, 2, False),
        (steady, 3, True),
    ]


@pytest.mark.parametrize(
    ("words", "winners"),
    [(["seed=1,2"], 0), (["timing.warmup=0,1"], 0), (["seed=1,2", "kernel.params.BLOCK=32,64"], 2)],
)
def test_cases_compete_only_when_they_differ_in_the_kernel(bed, capsys, words, winners):
    assert bed.sweep(*words, "timing.enabled=true", "timing.samples=3") == 0
    assert capsys.readouterr().out.count("Winner") == winners
