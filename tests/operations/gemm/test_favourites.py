"""Which family `kernel=gemm` takes, where it is not the first that applies."""

from dataclasses import replace

import pytest

from pipeline.config.request import load_request
from pipeline.operations.gemm.choose import plan_for_any_m
from pipeline.operations.plan import plan_case
from pipeline.operations.registry import operation_of

from .cases import A100, H100, words

H800 = replace(H100, name="NVIDIA H800")  # whose f64 is slow


def config_of(shape, settings, layouts="rcr"):
    return load_request(None, ["kernel=gemm", *words(shape, layouts, settings)[1:]]).base


@pytest.mark.parametrize(
    ("facts", "shape", "layouts", "settings", "family"),
    [
        (H100, (1, 5000, 4096), "rcr", "", "gemv"),
        (H100, (1, 5000, 4096), "ccc", "tensors=f64", "gemv"),
        (A100, (5000, 3, 4096), "rcr", "tensors=f32", "gemv"),
        (H100, (2, 5000, 4096), "rcr", "", "gemm_hopper"),
        (H100, (8, 1000, 4096), "rcr", "", "gemv"),
        (A100, (700, 2, 2048), "rcr", "tensors=f16", "gemv"),
        (H100, (9, 1000, 4096), "rcr", "", "gemm_hopper"),
        (H100, (8, 1000, 4096), "rcr", "problem.batch=2", "gemm_hopper"),
        (H100, (8, 128, 20000), "rcr", "", "gemm_hopper"),
        (H100, (1, 5000, 4096), "rrr", "", "gemm_hopper"),
        (H100, (1, 5000, 256), "rcr", "", "gemm_hopper"),
        (H100, (1, 8, 1 << 20), "rcr", "", "gemm_hopper"),
        (H100, (1, 5000, 4096), "rcr", "kernel.params.stages=4", "gemm_hopper"),
        (H100, (500, 500, 500), "rcr", "tensors=f32", "gemm_multistage"),
        (H100, (500, 500, 500), "crc", "tensors=cf32", "gemm_multistage"),
        (H100, (500, 500, 500), "rcr", "tensors=f32 kernel.params.warp_m=20", "gemm_simt"),
        (H100, (500, 500, 500), "rcr", "tensors=f32 kernel.params.instruction_m=1", "gemm_sliced_k"),
        (H100, (6, 500, 500), "rcr", "tensors=f32", "gemm_simt"),
        (H800, (500, 500, 500), "rcr", "tensors=f32", "gemm_simt"),
        (A100, (500, 500, 500), "rcr", "tensors=f32", "gemm_simt"),
        (H100, (160, 480, 480), "crr", "tensors=tf32", "gemm_multistage"),
        (H100, (1, 2000, 480), "rrr", "tensors=tf32", "gemm_multistage"),
        (H100, (160, 480, 480), "rcr", "tensors=tf32", "gemm_hopper"),
        (H100, (3000, 3000, 3000), "crr", "tensors=tf32", "gemm_hopper"),
        (H100, (160, 480, 481), "rcr", "", "gemm_hopper"),
        (H100, (8, 5000, 960), "ccc", "", "gemm_hopper"),
        (H100, (5000, 8, 960), "rrr", "", "gemm_hopper"),
    ],
)
def test_gemm_takes_the_family_that_suits(facts, shape, layouts, settings, family):
    assert plan_case(config_of(shape, settings, layouts), facts).subject.name == family


@pytest.mark.parametrize("dtype", ["f32", "cf32"])
def test_singles_summed_as_doubles_get_no_allowance_for_tensor_cores(dtype):
    operation = operation_of(config_of((500, 500, 500), f"tensors={dtype}"), H100)
    widened, plain = map(operation.builtin, ("gemm", "gemm_simt"))
    assert (widened.math, plain.math) == ("tensor_op", "simt")
    assert operation.checks(widened) == operation.checks(plain)


@pytest.mark.parametrize(("dtype", "n"), [("bf16", 4096), ("bf16", 1000), ("tf32", 4096)])
def test_a_call_with_one_row_streams_and_every_m_still_needs_at_most_24_builds(dtype, n):
    sizes = (*range(1, 70), *range(70, 8193, 61))
    problem = operation_of(config_of((2, n, 4096), f"tensors={dtype}"), H100).problem
    plans = [plan_for_any_m("gemm", problem.with_rows(m), H100) for m in sizes]
    assert plans[0].name == "gemv"
    assert len({launch.build for plan in plans for launch in plan.launches}) <= 24
