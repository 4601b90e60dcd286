from dataclasses import replace

import numpy as np
import pytest

from pipeline.device.allocations import Allocations
from pipeline.errors import Status
from pipeline.operations.gemm.cublas import absence, obstacle
from pipeline.operations.gemm.kernel import PartialSum
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.reference import DeviceReference, HostReference
from pipeline.stages.cache import PassData
from pipeline.tensor.convert import widen
from pipeline.tensor.dtypes import dtype
from pipeline.tensor.fill import Fill
from pipeline.tensor.sparse import expand
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.fill import fill
from pipeline.tensor_ops.transfer import download
from pipeline.verify.reference import Inputs

M, N, K, BATCH = 70, 5, 48, 2


def problem_of(inputs, result, sparse=False, a_layout="row_major", **options):
    def spec(name, element, extent, layout="row_major"):
        return TensorSpec.create(name, element, extent, layout, batch=BATCH)

    return GemmProblem(
        spec("A", inputs, (M, K // 2 if sparse else K), a_layout),
        spec("B", inputs, (K, N), "column_major"),
        spec("C", result, (M, N)),
        spec("D", result, (M, N)),
        dtype(result),
        e=spec("E", "u16", (M, K // 16)) if sparse else None,
        **options,
    )


def prepare(device, problem):
    data = PassData(Allocations(device))
    specs = [spec for spec in (problem.a, problem.b, problem.c, problem.e) if spec]
    fills = {
        s.name: Fill("sparse_meta" if s.name == "E" else "integers" if s.dtype.is_integer else "normal") for s in specs
    }
    tensors = {spec.name: data.allocate(spec) for spec in specs}
    for name, ref in tensors.items():
        fill(device, ref, fills[name])
    values = {name: widen(download(device, ref), ref.spec.dtype) for name, ref in tensors.items()}
    return Inputs(device, tensors, fills, data.allocate), values


@pytest.mark.parametrize(
    "problem",
    [
        problem_of("f16", "f32", a_layout="column_major_interleaved_4", alpha=0.5, beta=-2),
        problem_of("f16", "f32", sparse=True, beta=1),
        problem_of("cf32", "cf32", alpha=2, beta=0.25),
        problem_of("b1", "s32", operator="xor", alpha=3, beta=-1),
    ],
    ids=["interleaved", "sparse", "complex", "xor"],
)
@pytest.mark.parametrize("window", [None, PartialSum("D", 32, 8, 16)], ids=["whole", "slice"])
def test_both_references_give_the_definition_and_one_allowance(device, problem, window):
    inputs, values = prepare(device, problem)
    a = expand(values["A"], values["E"], 16) if problem.e else values["A"]
    terms = (np.not_equal if problem.operator == "xor" else np.multiply)(a[..., None], values["B"][:, None])
    ks = [k for k in range(K) if not window or 8 <= k % 32 < 24]
    truth = problem.alpha * terms[:, :, ks].sum(axis=2) + problem.beta * values["C"]

    slacks = []
    for reference in (DeviceReference, HostReference):
        (found,) = reference(problem, "simt", window).expect(inputs)
        np.testing.assert_allclose(download(device, found.expected), truth, rtol=1e-12, atol=1e-12)
        slacks.append(download(device, found.tolerance.slack))
    np.testing.assert_allclose(*slacks, rtol=1e-5)


def test_cublas_says_what_it_cannot_do(host):
    gpu = replace(host.facts, kind="cuda")
    assert obstacle(problem_of("f16", "f32"), gpu) is None
    assert obstacle(problem_of("f16", "f32"), host.facts) == "cuBLAS needs a GPU"
    assert obstacle(problem_of("s4", "s32"), gpu) == "cuBLAS has no s4"
    assert "A is row_major_interleaved_4" in obstacle(problem_of("f16", "f32", a_layout="row_major_interleaved_4"), gpu)


def test_a_reference_that_cannot_run_is_no_silent_pass(run_on, host):
    outcome = run_on(host, "problem.m=8", "problem.n=8", "problem.k=8", "verify=cublas", "timing=none")
    assert outcome.status == Status.NOT_VERIFIED
    assert "cuBLAS needs a GPU" in outcome.message


def test_a_bound_that_zeros_would_pass_is_pointed_out(run_on, host):
    outcome = run_on(host, "problem.m=8", "problem.n=8", "problem.k=8", "verify.tolerance.D.atol=1000", "timing=none")
    assert any("All zeros in D would pass" in warning for warning in outcome.warnings)


@pytest.mark.gpu
@pytest.mark.parametrize("types", ["bf16", "f16", "tf32", "f32", "f64", "cf32", "e4m3", "s8"])
@pytest.mark.parametrize("layouts", ["rcr", "rcc", "crr", "ccc"])
def test_cublas_agrees_with_both_references(run_on, gpu, types, layouts):
    if missing := absence():
        pytest.skip(missing)
    order = {"r": "row_major", "c": "column_major"}
    outcome = run_on(
        gpu,
        *("kernel=cublas", f"tensors={types}", "verify.references=[device,host]", "timing.samples=2"),
        *("problem.m=96", "problem.n=160", "problem.k=208", "problem.batch=2", "problem.alpha=2", "problem.beta=-1"),
        *(f"tensors.{name}.layout={order[letter]}" for name, letter in zip("ABC", layouts, strict=True)),
    )
    is_limited = types in ("e4m3", "s8") and not layouts.startswith("rc")
    assert outcome.status == Status.PASSED or (is_limited and outcome.status == Status.NOT_SUPPORTED), outcome.message


@pytest.mark.gpu
def test_a_gemm_is_checked_and_timed_beside_cublas(run_on, gpu):
    if missing := absence():
        pytest.skip(missing)
    outcome = run_on(gpu, "problem.beta=1")
    assert outcome.status == Status.PASSED
    assert set(outcome.verification["D"].parts["exact"].parts) == {"device", "cublas"}
    assert len(outcome.samples["baselines.cublas.samples_ms"]) == len(outcome.samples["samples_ms"])
    assert {"sm_clock_mhz", "power_w"} <= outcome.timing.keys()


@pytest.mark.gpu
@pytest.mark.parametrize("inputs", ["tf32", "f16", "bf16", "e4m3"])
@pytest.mark.parametrize(("m", "n", "k"), [(31, 128, 9152), (256, 256, 65536)])
def test_cublas_keeps_off_tensor_cores_when_it_judges_a_simt_kernel(run_on, gpu, inputs, m, n, k):
    """Their truncation of long positive sums is far outside the SIMT bound."""
    if missing := absence():
        pytest.skip(missing)
    outcome = run_on(
        gpu,
        *("kernel=gemm_simt", f"tensors={inputs}", "tensors.C.dtype=f32", "timing=none"),
        *(f"problem.m={m}", f"problem.n={n}", f"problem.k={k}", "init=uniform", "init.min=0", "init.max=1"),
    )
    assert outcome.status == Status.PASSED, outcome.message
    judged = outcome.verification["D"]
    assert "cublas" in judged.parts["given"].parts or (inputs != "tf32" and judged.attrs["cublas_reference"])
