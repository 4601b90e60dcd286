import pytest

from pipeline.cli.main import main
from pipeline.results.reader import open_results
from pipeline.sweep.space import dimensions_of, point_at, points_of
from pipeline.sweep.thorough import sampled_points


def sampled(bed, *words):
    request = bed.request(*words)
    return [point.values["problem.n"] for point in sampled_points(request, dimensions_of(request)) if point.is_sampled]


@pytest.mark.parametrize(
    ("words", "sizes"),
    [
        (["problem.n=range(1,21)"], range(1, 21)),
        (["problem.n=range(0,96)"], range(0, 96, 5)),
        (["problem.n=range(0,96)", "sweep.constraints=['n < 7']"], range(7)),
        (["problem.n=range(0,96)", "sweep.constraints=['n % 5 == 0']"], range(0, 96, 5)),
    ],
)
def test_twenty_cases_are_spread_over_a_run_and_a_smaller_run_has_all(bed, words, sizes):
    assert sampled(bed, *words) == list(sizes)


def test_a_point_is_found_by_its_index(bed):
    dimensions = dimensions_of(bed.request("kernel.params.BLOCK=32,64", "problem.n=1,2,3", "problem.a=4,5"))
    assert [point_at(dimensions, index) for index in range(12)] == list(points_of(dimensions))


def test_a_winner_has_had_them_and_the_last_lines_count_them(bed, capsys):
    assert bed.sweep("kernel.params.DELAY=range(0,40)", "timing.enabled=true", "timing.samples=1") == 0
    with open_results(bed.path) as results:
        count = sum(case.row["thorough"] for case in results)
        winner = min(results, key=lambda case: case.row["time_ms"])
        assert (count >= 20, winner.row["thorough"]) == (True, True)
    assert f"{count} had the thorough checks" in capsys.readouterr().out


@pytest.mark.parametrize("launcher", ["local", "submitit"])
def test_a_launcher_counts_the_whole_sweep_and_replay_repeats_the_choice(bed, launcher):
    words = [f"sweep.launcher={launcher}", "sweep.submitit={cluster: debug}", "sweep.batch_size=8"]
    assert bed.sweep("problem.n=range(1,25)", *words) == 0
    chosen = dict(zip(bed.column("problem.n"), bed.column("thorough"), strict=True))
    assert sum(chosen.values()) == 20
    recorded, bed.path = bed.path, bed.path.with_name("again.h5")
    assert main(["replay", str(recorded), f"output.path={bed.path}"]) == 0
    assert dict(zip(bed.column("problem.n"), bed.column("thorough"), strict=True)) == chosen


def test_best_says_when_its_case_had_none(bed, capsys):
    bed.sweep("timing.enabled=true", "timing.samples=1", "verify.thorough=none")
    main(["show", str(bed.path), "--best"])
    assert "1 of these had no thorough checks" in capsys.readouterr().out
