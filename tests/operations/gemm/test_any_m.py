"""The Hopper GEMM's builds that take m, alpha and beta at run time."""

import random
from dataclasses import replace

import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.config.request import load_request
from pipeline.errors import NotSupported
from pipeline.measure.machine_code import machine_code
from pipeline.operations.gemm.hopper import plan as hopper
from pipeline.operations.plan import plan_case
from pipeline.operations.registry import operation_of

from .cases import H100, words

FAMILIES = {
    "plain": ((136, 1024), ""),
    "scaled": ((72, 200), "problem.alpha=1.5 problem.beta=-2 tensors.B.layout=row_major"),
    "odd k": ((40, 131), ""),
    "gated": ((160, 256), "problem.gated=true problem.activation=silu problem.with_bias=true"),
    "row scales": ((64, 256), "tensors=e4m3 problem.scaling=row"),
    "block scales": ((136, 384), "tensors=e4m3 problem.scaling=block"),
    "integers": ((48, 256), "tensors=s8 problem.alpha=3 problem.beta=-2"),
    "grouped": ((64, 128), "problem.groups=3"),
}


def problem_of(m, n, k, extra=""):
    return operation_of(load_request(None, words((m, n, k), extra=extra)).base, H100).problem


def resized(problem, m):
    a, c, d = (replace(spec, extent=(m, spec.extent[1])) for spec in (problem.a, problem.c, problem.d))
    return replace(problem, a=a, c=c, d=d)


@pytest.fixture
def verified(passes_on_hopper):
    def check(m, n, k, extra="", thorough="none", **tunables):
        passes_on_hopper(*words((m, n, k), extra=extra, any_m=True, **tunables), f"verify.thorough={thorough}")

    return check


@pytest.mark.parametrize("family", FAMILIES)
def test_seeded_random_m_gives_the_reference_result(device, verified, family):
    (n, k), extra = FAMILIES[family]
    draw, most = random.Random(family), 8192 if device.facts.is_gpu else 400
    for m in {round(most ** draw.random()) for _ in range(12 if device.facts.is_gpu else 2)}:
        verified(m, n, k, extra)


@pytest.mark.parametrize(
    ("m", "tunables"),
    [
        (1, {"schedule": "persistent", "swap": True}),
        (130, {"schedule": "persistent", "tile_m": 64, "swap": False}),
        (300, {"schedule": "stream_k", "tile_m": 64, "swap": False}),
        (70, {"schedule": "split_cluster", "split_k": 2, "tile_m": 64, "swap": False}),
        (50, {"schedule": "split_workspace", "split_k": 2, "tile_m": 64, "swap": True}),
    ],
)
def test_every_schedule_passes_the_thorough_checks(verified, m, tunables):
    verified(m, 64, 1536, thorough="all", tile_n=64, tile_k=64, **tunables)


@pytest.mark.parametrize("m", [130, 600, 1400])
def test_tails_of_any_length_go_with_long_turns(device, verified, m):
    m *= device.facts.sm_count // 4
    verified(m, 128, 1536, "problem.activation=silu", tile_m=128, tile_n=128, swap=False, schedule="stream_k")


@pytest.mark.parametrize(("n", "k"), [(4096, 4096), (1000, 7001)])
def test_every_m_up_to_8192_needs_at_most_24_builds(n, k):
    problem = problem_of(2, n, k)
    sizes = {*range(1, 300), *range(300, 8192, 29), 8192}
    kernels = [hopper.plan(resized(problem, m), H100, {"any_m": True}) for m in sizes]
    assert 4 < len({launch.build for kernel in kernels for launch in kernel.launches}) <= 24


def test_alpha_and_beta_need_no_build_of_their_own():
    problem = problem_of(100, 512, 512, "problem.beta=1")
    factors = ((1, 1), (0.5, 2), (-3, 0.25))
    kernels = [hopper.plan(replace(problem, alpha=a, beta=b), H100, {"any_m": True}) for a, b in factors]
    assert len({kernel.launches[-1].build for kernel in kernels}) == 1
    assert len({kernel.launches[-1].args for kernel in kernels}) == len(factors)


@pytest.mark.parametrize("m", [16, 1000, 8192])
def test_a_build_keeps_its_values_in_registers(m):
    subject = plan_case(load_request(None, words((m, 4096, 4096), any_m=True)).base, H100).subject
    binary = compile_kernel(subject.launches[-1].build, H100)
    assert binary.resources.spill_bytes == machine_code([binary], H100.capability)["local_instructions"] == 0


@pytest.mark.parametrize("extra", ["problem.batch=2", "tensors.A.layout=column_major", "tensors.C.layout=column_major"])
def test_a_stride_that_follows_m_is_refused(extra):
    with pytest.raises(NotSupported, match="any_m takes"):
        hopper.plan(problem_of(64, 64, 64, extra), H100, {"any_m": True})
