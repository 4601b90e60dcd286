"""Planning a GEMM from its config."""

from dataclasses import replace

import pytest

from pipeline.config.request import load_request
from pipeline.device.host.limits import host_facts
from pipeline.errors import ConfigError, InvalidProblem, NotSupported
from pipeline.operations.plan import plan_case


@pytest.fixture
def plan(host):
    return lambda *overrides: plan_case(load_request(None, overrides).base, host.facts)


@pytest.mark.parametrize(
    ("inputs", "accumulator"), [("bf16", "f32"), ("e4m3", "f32"), ("f64", "f64"), ("s4", "s32"), ("cf32", "cf32")]
)
def test_the_accumulator_follows_the_inputs(plan, inputs, accumulator):
    assert plan(f"tensors={inputs}").operation.problem.accumulator.name == accumulator


def test_d_follows_c_unless_it_is_set(plan):
    c = ("tensors.C.dtype=f32", "tensors.C.layout=column_major", "tensors.C.stride=600")
    d = plan(*c).operation.problem.d
    assert (d.dtype.name, d.strides) == ("f32", (1, 600))
    d = plan(*c, "tensors.D.layout=row_major", "tensors.D.dtype=f16").operation.problem.d
    assert (d.dtype.name, d.strides) == ("f16", (512, 1))


def test_data_that_the_user_chose_gets_one_pass_and_is_left_alone(plan):
    assert [each.name for each in plan().passes] == ["exact", "realistic"]
    (only,) = plan("init=uniform", "init.min=2", "init.max=3").passes
    assert {(fill.kind, fill.min, fill.max) for name, fill in only.fills.items() if name != "D"} == {("uniform", 2, 3)}


def test_c_is_poisoned_in_the_exact_pass_only_when_beta_is_zero(plan):
    assert [each.fills["C"] is None for each in plan().passes] == [True, False]
    assert [each.fills["C"] is None for each in plan("problem.beta=1").passes] == [False, False]


@pytest.mark.parametrize(
    ("override", "error", "words"),
    [
        ("problem.alpha=1e39", ConfigError, "problem.alpha: 1e.39 overflows"),
        ("problem.beta=-1e39", ConfigError, "problem.beta: -1e.39 overflows"),
        ("problem.accumulator=s32", InvalidProblem, "problem.accumulator: s32 cannot sum bf16"),
        ("problem.operator=xor", InvalidProblem, "problem.operator: xor is for b1"),
        ("tensors.C.dtype=cf32", InvalidProblem, "tensors.C.dtype: cf32 does not go"),
    ],
)
def test_a_problem_that_makes_no_sense_names_its_key(plan, override, error, words):
    with pytest.raises(error, match=words):
        plan(override)


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        (["kernel=gemm_hopper"], "Use kernel=gemm."),
        (["kernel.params.schedule=persistent"], "No other kernel has schedule, so leave that out of kernel.params."),
        (["kernel=gemm_sparse", "kernel.params.swap=false"], "so leave that out of kernel.params."),
    ],
)
def test_a_refusal_advises_only_what_would_help(overrides, advice):
    with pytest.raises(NotSupported) as refusal:
        plan_case(load_request(None, overrides).base, host_facts("sm_80"))
    assert str(refusal.value).endswith(advice)
    assert ("kernel=gemm" in str(refusal.value)) == ("kernel=gemm" in advice)


@pytest.mark.parametrize(
    ("schedule", "waits"),
    [("persistent", False), ("split_cluster", False), ("split_workspace", True), ("stream_k", True)],
)
def test_blocks_that_wait_for_others_outside_their_cluster_are_launched_together(schedule, waits):
    words = ["problem.m=256", "problem.n=256", "problem.k=8192", f"kernel.params.schedule={schedule}"]
    h100 = replace(host_facts("sm_90"), kind="cuda", sm_count=132, clock_hz=2e9, bandwidth=3e12, l2_bytes=50 << 20)
    assert plan_case(load_request(None, words).base, h100).subject.launches[-1].cooperative == waits
