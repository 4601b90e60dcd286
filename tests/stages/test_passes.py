"""What the stages demand of any kernel, shown on one whose behaviour is chosen at run time."""

import pytest

from pipeline.config.request import load_request
from pipeline.errors import ConfigError, Status
from pipeline.operations.plan import plan_case

SOURCE = """
enum { kRight, kSkipsLast, kVaries, kPastTheEnd, kWritesInput, kTiresLate };
__device__ int launches;

__global__ void twice(int how, int n, int* x, int* y, float* z) {
  launches = how == kRight ? 0 : launches + 1;
  for (int i = 0; i < n; ++i) {
    if (!(how == kSkipsLast && i == n - 1) && !(how == kTiresLate && launches > 10)) y[i] = 2 * x[i];
    z[i] = z[i] + 1 + (how == kVaries ? 5e-7f * (launches % 2) : 0);
  }
  if (how == kPastTheEnd) y[n] = 0;
  if (how == kWritesInput) x[0] += 1;
}
"""
EXPERIMENT = """
problem: {n: 50, how: 0}
tensors:
  x: {dtype: s32, extent: [n]}
  y: {dtype: s32, extent: [n], role: output}
  z: {dtype: f32, extent: [n], role: inout}
kernel: {source: twice.cu, entry: twice, grid: 1, block: 1, args: [how, n, x, y, z]}
verify: {expect: {y: 2 * x, z: z + 1}}
timing: {samples: 10, bytes: 16 * n}
"""
ONE = """
tensors: {y: {dtype: f32, extent: [1], role: output}}
kernel: {source: k.cu, entry: k, grid: 1, block: 1, args: [y]}
verify: {expect: {y: 1}}
timing: none
"""


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twice")
    (folder / "twice.cu").write_text(SOURCE)
    (folder / "twice.yaml").write_text(EXPERIMENT)
    return folder / "twice.yaml"


@pytest.fixture
def run(run_on, device, experiment):
    run_on(device, "timing=none", file=experiment)  # zeroes the kernel's count of launches
    return lambda *overrides: run_on(device, *overrides, file=experiment)


def test_a_tensor_changed_in_place_is_restored_for_every_launch(run, device):
    outcome = run()
    assert (outcome.status, outcome.warnings, outcome.metrics["deterministic"]) == (Status.PASSED, [], True)
    assert set(outcome.verification["z"].parts) == {"realistic"}
    assert len(outcome.samples["samples_ms"]) == 10
    assert ("gbps" in outcome.metrics) == device.facts.is_gpu


def test_results_that_vary_within_the_tolerance_pass_and_are_flagged(run):
    outcome = run("problem.how=2")
    assert (outcome.status, outcome.metrics["deterministic"]) == (Status.PASSED, False)
    assert "z differs from launch to launch" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("how", "words"),
    [
        (1, "never written; only the last element (49)"),
        (3, "y: a write out of bounds"),
        (4, "x: this input was overwritten"),
        (5, "after timing"),
    ],
)
def test_a_fault_is_named_and_gets_no_time(run, how, words):
    outcome = run(f"problem.how={how}")
    assert outcome.status == Status.INCORRECT
    assert words in outcome.message
    assert "time_ms" not in outcome.metrics


def test_a_failure_keeps_the_input_as_it_was_before_the_kernel_overwrote_it(run):
    right, wrong = run(), run("problem.how=4")
    assert wrong.verification["x"].parts["realistic"].tensors["x"] == right.tensors["x"] != wrong.tensors["x"]


def test_an_output_without_a_reference_keeps_the_case_from_passing(run):
    outcome = run("~verify.expect.z")
    assert (outcome.status, outcome.message.split(".")[0]) == (Status.NOT_VERIFIED, "z had no reference")


@pytest.mark.parametrize("override", ["init=none", "verify=none"])
def test_a_case_that_is_not_checked_is_timed_but_does_not_pass(run, override):
    outcome = run(override)
    assert outcome.status == Status.NOT_VERIFIED
    assert outcome.metrics["time_ms"] > 0


def test_once_launches_once(run):
    for _ in range(10):
        assert run("problem.how=5", "timing=once").status == Status.PASSED
    assert run("problem.how=5", "timing=once").status == Status.INCORRECT


def test_a_problem_too_large_says_what_is_needed_and_what_is_free(run):
    outcome = run("tensors.x.extent=[n, 1000000000000]", "verify=none")
    assert outcome.status == Status.NOT_SUPPORTED
    assert "need 2000000" in outcome.message
    assert "are free" in outcome.message


def test_a_pass_over_a_region_says_so(run):
    outcome = run("problem.how=1", "verify.region.y=':-1'")
    assert (outcome.status, outcome.message) == (Status.PASSED, "only verify.region of y was checked")
    assert outcome.metrics["deterministic"]


def test_a_kernel_that_adds_into_a_poisoned_output_is_told_the_remedy(run):
    assert "set tensors.z.init.value=0" in run("tensors.z.role=output", "verify.expect.z=0 * x + 1").message


def test_modules_that_a_reference_imports_from_its_folder_are_among_the_sources(host, experiment):
    (experiment.parent / "truth.py").write_text("import numpy\nfrom doubling import twice\n")
    (experiment.parent / "doubling.py").write_text("def twice(x):\n    return {'y': 2 * x}\n")
    config = load_request(experiment, ["verify.function=" + str(experiment.parent / "truth.py:twice")]).base
    assert [path.name for path in plan_case(config, host.facts).python_files] == ["truth.py", "doubling.py"]


def test_a_copy_from_one_fp8_guard_band_into_another_is_caught(run_on, device, tmp_path):
    (tmp_path / "copy.cu").write_text(
        "__global__ void copy(const unsigned char* x, unsigned char* y) { y[threadIdx.x] = x[threadIdx.x]; }"
    )
    (tmp_path / "copy.yaml").write_text(
        """
        problem: {threads: 8}
        tensors: {x: {dtype: e4m3, extent: [8]}, y: {dtype: e4m3, extent: [8], role: inout}}
        kernel: {source: copy.cu, entry: copy, grid: 1, block: threads, args: [x, y]}
        verify: {expect: {y: x}}
        """
    )
    assert run_on(device, file=tmp_path / "copy.yaml").status == Status.PASSED
    assert "out of bounds" in run_on(device, "problem.threads=9", file=tmp_path / "copy.yaml").message


def test_the_share_of_the_allowance_that_was_used_is_recorded(run):
    outcome = run("verify.expect.z=z + 1.25", "verify.tolerance.z.atol=1", "timing=none")
    assert outcome.metrics["allowance_used"] == pytest.approx(0.25, rel=1e-4)


@pytest.mark.parametrize(
    ("words", "declares"),
    [
        (["kernel.force_include=[deep.h]", "kernel.include_dirs=[{headers}]"], "deep"),
        (["kernel.options=['-I{headers}','-include deep.h']"], "deep"),
        (["kernel.force_include=[cuda_fp16.h]"], "__float2half(1)"),
        (["kernel.force_include=[kernelbed/types.cuh]"], "kb::f16(1)"),
        (["kernel.force_include=[cstdint]"], "uint32_t(1)"),
    ],
)
def test_a_forced_header_is_looked_for_on_the_include_path(run_on, host, write, words, declares):
    headers = write("constexpr int deep = 1;", "far/away/deep.h").parent
    write(f"__global__ void k(float* y) {{ *y = float({declares}); }}")
    file = write(ONE, "one.yaml")
    assert run_on(host, *(word.format(headers=headers) for word in words), file=file).status == Status.PASSED
    with pytest.raises(ConfigError, match=r"kernel\.force_include: there is no file nowhere\.h"):
        run_on(host, "kernel.force_include=[nowhere.h]", file=file)
