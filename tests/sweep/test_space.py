import pytest

from pipeline.errors import ConfigError
from pipeline.sweep.space import count_points, dimensions_of, points_of

BLOCK, DELAY = "kernel.params.BLOCK", "kernel.params.DELAY"


def points(request):
    return [dict(point.values) for point in points_of(dimensions_of(request))]


def test_the_problem_changes_slowest_so_that_neighbours_share_their_data(bed):
    listed = points(bed.request(f"{BLOCK}=32,64", "problem.n=1,2"))
    assert [(point["problem.n"], point[BLOCK]) for point in listed] == [(1, 32), (1, 64), (2, 32), (2, 64)]


@pytest.mark.parametrize("paired", [f"[{BLOCK},{DELAY}]", f"[[{DELAY},{BLOCK}]]"])
def test_paired_keys_move_in_step(bed, paired):
    listed = points(bed.request(f"{BLOCK}=32,64", f"{DELAY}=5,6", "problem.n=1,2", f"sweep.paired={paired}"))
    assert [(point[BLOCK], point[DELAY]) for point in listed] == [(32, 5), (64, 6)] * 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([f"{DELAY}=1,2,3", f"sweep.paired=[{BLOCK},{DELAY}]"], "BLOCK has 2, kernel.params.DELAY has 3"),
        ([f"{DELAY}=1,2", f"sweep.paired=[{BLOCK},kernel.params.DELY]"], "Did you mean kernel.params.DELAY"),
        (["sweep.paired=[kernel.params.BLOK,kernel.params.DELY]"], "Did you mean kernel.params.BLOCK"),
        ([f"sweep.paired=[[{BLOCK}],[{BLOCK}]]"], "named twice"),
        (["output.tensors=all,none"], "output.tensors: .* cannot be swept"),
        ([f"{DELAY}=interval(0,1)"], "interval"),
        (["problem.n=range(1,1001)", "problem.a=range(1000000)"], "2,000,000,000 points is past the limit of 100,000"),
        (["sweep.batch_size=0"], "sweep.batch_size"),
    ],
)
def test_a_space_that_cannot_be_listed_is_refused_with_the_cause(bed, words, message):
    with pytest.raises(ConfigError, match=message):
        count_points(dimensions_of(bed.request(f"{BLOCK}=32,64", *words)))


def test_a_key_fixed_on_the_command_line_leaves_its_pair(bed):
    listed = points(bed.request(f"{BLOCK}=32,64", f"{DELAY}=7", f"sweep.paired=[{DELAY},{BLOCK}]"))
    assert listed == [{BLOCK: 32}, {BLOCK: 64}]


def test_the_command_line_beats_a_problem_list(bed, tmp_path):
    (tmp_path / "list.csv").write_text("n,a\n5,1\n6,2\n")
    assert points(bed.request("sweep.problems=list.csv", "problem.a=9")) == [{"problem.n": 5}, {"problem.n": 6}]
