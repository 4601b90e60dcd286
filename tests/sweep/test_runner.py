from dataclasses import replace

import pytest

from pipeline.sweep.planner import plan_point
from pipeline.sweep.runner import LOOK_AHEAD, ORDERS_PER_WORKER, Runner
from pipeline.sweep.space import Point


@pytest.mark.parametrize(("sanitizer", "held"), [("none", 0), ("host", 4)])
def test_two_devices_share_the_cases_and_planning_stays_a_bounded_way_ahead(
    bed, tmp_path, monkeypatch, sanitizer, held
):
    monkeypatch.setattr("pipeline.sweep.runner.MOST_HELD", 4)
    request, total, planned = bed.request(f"verify.sanitizer={sanitizer}"), 2 * LOOK_AHEAD + 20, []

    def cases():
        for a in range(total):
            case = plan_point(request, Point({"problem.a": a}), [])
            planned.append(a)
            yield replace(case, devices=(case.devices[0], replace(case.devices[0], ordinal=1)))

    with Runner() as runner:
        finished = []
        for case, outcome in runner.run(cases(), tmp_path):
            assert len(planned) - len(finished) <= LOOK_AHEAD + 2 * ORDERS_PER_WORKER + held
            assert outcome.status == "passed"
            finished.append(case.point.values["problem.a"])
        assert {facts.ordinal for facts in runner._workers} == {0, 1}
    assert sorted(finished) == list(range(total))
