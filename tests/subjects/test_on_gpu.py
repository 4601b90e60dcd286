"""Triton, and what can and cannot be captured in a graph."""

import pytest

from pipeline.errors import Status
from pipeline.resources import CONF

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("device_kind", ["cuda"], indirect=True)]


def includes_python(outcome):
    return any("time_ms includes Python's launch cost" in warning for warning in outcome.warnings)


@pytest.mark.parametrize(
    ("params", "status", "words"),
    [
        ({"extra": 0}, Status.PASSED, ""),
        ({"extra": -1}, Status.INCORRECT, "never written"),
        ({"extra": 1}, Status.INCORRECT, "out of bounds"),
        ({"block": 63}, Status.COMPILE_ERROR, "power of 2"),
    ],
)
def test_a_triton_kernel_is_judged_as_cuda_is(run, params, status, words):
    outcome = run("on_gpu.py:with_triton", "torch", {f"kernel.params.{name}": each for name, each in params.items()})
    assert (outcome.status, words in outcome.message) == (status, True), outcome.message


@pytest.mark.parametrize(
    ("function", "arrays"), [("dawdles", "torch"), ("dawdles", "cupy"), ("autotuned", "torch"), ("backward", "torch")]
)
def test_python_s_own_time_is_left_out(run, function, arrays):
    """No speed is asserted: only that a pause of 20 ms on the host is not counted."""
    outcome = run(f"on_gpu.py:{function}", arrays)
    assert (outcome.status, includes_python(outcome)) == (Status.PASSED, False), (outcome.message, outcome.warnings)
    assert outcome.metrics["time_ms"] < 10


@pytest.mark.parametrize(
    "function", ["reads_back", "on_the_default_stream", "on_a_stream_of_its_own", "uploads", "draws"]
)
def test_what_cannot_be_captured_is_timed_whole_and_says_so(run, function):
    outcome = run(f"on_gpu.py:{function}", "torch", {"timing.mode": "warm"})
    assert (outcome.status, includes_python(outcome)) == (Status.PASSED, True), (outcome.message, outcome.warnings)
    assert outcome.metrics["time_ms"] > 19
    after = run("returns", "torch")
    assert (after.status, includes_python(after)) == (Status.PASSED, False), (after.message, after.warnings)


def test_a_fault_costs_one_case(sweep, device):
    rows = sweep({"kernel.arrays": "torch"}, "kernel.python=on_gpu.py:faults,functions.py:returns")
    assert [row["status"] for row in rows] == ["runtime_error", "passed"]
    assert "illegal" in rows[0]["message"]


def test_every_variant_of_the_shipped_triton_sweep_passes(sweep, device):
    rows = sweep({"problem.n": 100_001}, file=CONF / "experiment" / "swiglu_triton.yaml")
    assert [(row["status"], row["baselines.eager.status"]) for row in rows] == [("passed", "passed")] * 9
    assert not any(row.get("files_read") for row in rows)
