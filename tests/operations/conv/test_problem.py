"""What a config may ask of a convolution."""

import pytest

from pipeline.config.request import load_request
from pipeline.errors import ConfigError, InvalidProblem
from pipeline.sweep.problems import read_problems

from ..gemm.cases import H100
from .cases import planned, words

SHAPE = (2, 9, 12, 6, 4, 3, 5)


def test_the_tensors_have_the_extents_that_the_window_gives():
    plan = planned(words(SHAPE, "wgrad", "pad=[0,2] stride=[3,2] dilation=[2,1] groups=2 tensors=tf32"), H100)
    found = {name: (each.spec.extent, each.spec.dtype.name, each.role) for name, each in plan.tensors.items()}
    assert found == {
        "X": ((2, 9, 12, 6), "tf32", "input"),
        "W": ((4, 3, 5, 3), "f32", "output"),
        "Y": ((2, 2, 6, 4), "tf32", "input"),
    }
    assert plan.workload.flops == 2 * (2 * 2 * 6 * 4) * (3 * 5 * 3)


def test_a_gemm_keeps_its_own_defaults_in_a_sweep_beside_a_convolution():
    request = load_request(None, ["kernel=gemm,conv2d"], multirun=True)
    gemm, conv = (request.resolve({"kernel": name}).config for name in ("gemm", "conv2d"))
    assert (gemm.problem["k"], "h" in gemm.problem, "X" in gemm.tensors) == (512, False, False)
    assert (conv.problem["k"], conv.problem["pad"], "m" in conv.problem) == (64, 0, False)


def test_a_problem_list_may_give_two_numbers_in_a_cell(write):
    request = load_request(None, words(SHAPE))
    columns, _ = read_problems(write('pad,stride\n"[1, 3]",2\n', "list.csv"), request.base, 10)
    config = request.resolve({key: values[0] for key, values in columns.items()}).config
    assert config.problem["pad"] == load_request(None, words(SHAPE, settings="pad=[1,3]")).base.problem["pad"]


@pytest.mark.parametrize(
    ("settings", "rule"),
    [
        ("r=10", r"problem.r: the filter must fit in the padded image.* = 10, and h \+ 2 \* pad is 9"),
        ("dilation=[1,4] pad=2", r"problem.s: .* = 17, and w \+ 2 \* pad is 16"),
        ("groups=4", "must divide both c = 6 and k = 4"),
        ("stride=[1,0]", "problem.stride: it must be 1 or more"),
        ("pad=-1", "problem.pad: it must be 0 or more"),
        ("n=0", "problem.n: every size of a convolution is 1 or more"),
        ("direction=dgrad with_bias=true", "are for fprop, not dgrad"),
    ],
)
def test_a_problem_that_makes_no_sense_is_invalid_with_its_rule(settings, rule):
    with pytest.raises(InvalidProblem, match=rule):
        planned(words(SHAPE, settings=settings), H100)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("pad=[1,2,3]", "problem.pad: give one number or two"),
        ("direction=backward", "problem.direction"),
        ("m=8", "problem.m: a built-in convolution has no such value"),
        ("tensors.X.extent=[1,1,1,1]", "tensors.X.extent: .*The sizes are under problem"),
        ("tensors.bias.dtype=f32", "Set problem.with_bias=true"),
        ("verify=cublas", "a convolution has no cublas"),
    ],
)
def test_a_mistake_in_the_config_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        planned(words(SHAPE, settings=settings), H100)
