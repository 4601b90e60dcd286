import pytest

from pipeline.config.sweep_schema import SearchConfig
from pipeline.sweep.search import Search
from pipeline.sweep.space import dimensions_of

pytest.importorskip("optuna")

BLOCK, DELAY = "kernel.params.BLOCK", "kernel.params.DELAY"


def visited(request, budget, cost, is_allowed=lambda values: True):
    seen = []

    def measure(points):
        seen.extend(dict(point.values) for point in points)
        return [cost(point.values) for point in points]

    Search(budget, dimensions_of(request)).run(lambda point: is_allowed(point.values), measure)
    return seen


def test_a_search_closes_in_on_the_least_of_a_trillion_points(bed):
    def distance(values):
        return 1 + abs(values[BLOCK] - 700_000) + abs(values[DELAY] - 200_000)

    seen = visited(
        bed.request(f"{BLOCK}=range(1,1000001)", f"{DELAY}=range(1000000)"), SearchConfig(cases=80), distance
    )
    assert len(seen) == 80
    assert sum(distance(values) < 150_000 for values in seen) > 16  # four times what chance gives


def test_a_search_runs_each_allowed_point_once_for_each_problem_and_then_ends(bed):
    request = bed.request(f"{BLOCK}=1,2,3,4,5", "problem.n=7,8")
    seen = visited(request, SearchConfig(seconds=1000), lambda values: None, lambda values: values[BLOCK] != 3)
    assert sorted((values["problem.n"], values[BLOCK]) for values in seen) == [
        (n, b) for n in (7, 8) for b in (1, 2, 4, 5)
    ]


def test_a_search_over_an_interval_stays_in_it_and_ends_with_its_time(bed):
    seen = visited(bed.request(f"{DELAY}=tag(log,int(interval(8,4096)))"), SearchConfig(seconds=1e-9), lambda values: 1)
    assert 0 < len(seen) < 10
    assert all(isinstance(values[DELAY], int) and 8 <= values[DELAY] <= 4096 for values in seen)


def test_a_search_keeps_to_its_budget_names_a_verified_winner_and_resumes_to_the_same_cases(bed, capsys):
    words = [f"{DELAY}=range(0,100000,1000)", "kernel.params.FAULT=0,3", "sweep.search.cases=16"]
    words += ["timing.enabled=true", "timing.samples=3", "output.resume=true"]
    bed.sweep(*words)
    cases = bed.column("case")
    assert len(cases) == 16
    [winner] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Winner")]
    assert "FAULT=0" in winner
    bed.sweep(*words)
    assert bed.column("case") == cases
