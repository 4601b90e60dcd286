import pytest

from pipeline import open_results
from pipeline.cli.main import main

BLOCKS = "kernel.params.BLOCK=32,8,16"  # 40 threads' work: 2, 5 and 3 warps


def best_block(path):
    with open_results(path) as results:
        [best] = results.best()
        return best.row["kernel.params.BLOCK"]


def test_the_winner_and_the_files_best_follow_the_objective_of_the_latest_run(bed, capsys):
    assert bed.sweep(BLOCKS, "profile=counters", "sweep.objective=-counters.instructions") == 0
    assert "Winner: BLOCK=8" in capsys.readouterr().out and best_block(bed.path) == 8
    assert bed.sweep(BLOCKS, "profile=counters", "sweep.objective=counters.instructions", "output.resume=true") == 0
    assert "Winner: BLOCK=32" in capsys.readouterr().out and best_block(bed.path) == 32
    merged = bed.path.with_name("merged.h5")
    assert main(["merge", str(bed.path), "-o", str(merged)]) == 0 and best_block(merged) == 32
    assert main(["show", str(merged), "--best"]) == 0
    assert "The best has the least counters.instructions" in capsys.readouterr().out


def test_a_search_needs_no_timing_for_another_objective_and_a_wrong_case_cannot_win(bed):
    words = ("kernel.params.FAULT=0,3", "sweep.search.cases=6", "sweep.objective=-kernel.params.FAULT")
    bed.sweep(BLOCKS, *words)
    with open_results(bed.path) as results:
        assert len(results) == 6 and results.best()[0].row["kernel.params.FAULT"] == 0


@pytest.mark.parametrize(
    ("objective", "advice"), [("regsters", "Did you mean registers?"), ("energy_j", "Add profile=energy.")]
)
def test_an_objective_that_no_case_has_ends_the_run_at_its_first_case(bed, capsys, objective, advice):
    assert bed.sweep(BLOCKS, f"sweep.objective={objective}") == 2
    assert f"no number in a column {objective}. {advice}" in capsys.readouterr().err
    assert bed.column("status") == ["passed"]


def test_a_sweep_says_when_no_case_had_the_objective(bed, capsys):
    assert bed.sweep(BLOCKS, "sweep.objective=-baselines.absent.ratio") == 0
    assert "No best for 1 problem: only a passed case with baselines.absent.ratio" in capsys.readouterr().out
