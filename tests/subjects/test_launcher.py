import re
from pathlib import Path

import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.errors import CompileError, ConfigError

FILE = Path(__file__).with_name("launchers.yaml")
HABITS = re.findall(r"\w+", re.search(r"enum Habit \{(.*?)\}", FILE.with_suffix(".cu").read_text(), re.S)[1])
SAME = "launcher: 'ops::twice(Habit, const int&, const float*, float*, cudaStream_t)'"


@pytest.fixture
def run(run_on, device):
    return lambda habit, *words: run_on(device, f"problem.habit={HABITS.index(habit)}", *words, file=FILE)


def includes_host_code(outcome):
    return any("time_ms includes the launcher's host code" in warning for warning in outcome.warnings)


@pytest.mark.parametrize("habit", ["plain", "bare", "waits", "allocates", "variables", "cluster"])
def test_a_launcher_passes_with_no_host_code_in_its_time(run, habit):
    outcome = run(habit)
    assert outcome.status == "passed", outcome.message
    assert not includes_host_code(outcome), outcome.warnings


@pytest.mark.parametrize("habit", ["reads_back", "uploads", "own_stream"])
def test_one_that_cannot_be_captured_passes_and_a_gpu_says_what_its_time_includes(run, device, habit):
    outcome = run(habit)
    assert outcome.status == "passed", outcome.message
    assert includes_host_code(outcome) == device.facts.is_gpu


@pytest.mark.parametrize("habit", ["plain", "variables", "uploads", "allocates"])
def test_the_sanitizer_follows_a_launcher(run, habit):
    outcome = run(habit, "verify.thorough=all")
    assert (outcome.status, outcome.metrics["sanitized"]) == ("passed", 1), outcome.message


def test_a_race_in_one_of_a_launchers_kernels_is_found(run):
    outcome = run("races", "verify.thorough=all")
    assert outcome.status == "incorrect"
    assert re.search(r"(?s)a race on .*launchers\.cu:\d+", outcome.message), outcome.message


def test_no_static_variable_outlives_its_case(run):
    assert [run("remembers", f"problem.n={n}").status for n in range(1000, 0, -100)] == ["passed"] * 10


@pytest.mark.parametrize(
    ("habit", "status", "message"),
    [
        ("wrong", "incorrect", "never written"),
        ("throws", "runtime_error", r"kernel\.launcher: ops::twice.* threw: out of luck"),
        ("declines", "not_supported", "n must be odd"),
        ("returns", "runtime_error", "returned the status 7"),
        ("exits", "runtime_error", r"called exit\(3\)"),
        ("asserts", "runtime_error", r"launchers\.cu:\d+: assertion `n < 0` failed"),
        ("much_shared", "runtime_error", "invalid argument|MaxDynamicSharedMemorySize"),
    ],
)
def test_a_failure_is_told_and_the_next_case_runs(run, habit, status, message):
    outcome = run(habit)
    assert outcome.status == status
    assert re.search(message, outcome.message), outcome.message
    assert run("plain").status == "passed"


def test_a_fault_a_hang_and_a_crash_each_cost_one_case(sweep, device_kind):
    habits = ",".join(str(HABITS.index(habit)) for habit in ("faults", "hangs", "crashes", "plain"))
    rows = sweep({"device.timeout_s": 2}, f"device={device_kind}", f"problem.habit={habits}", file=FILE)
    statuses = [row["status"] for row in sorted(rows, key=lambda row: row["problem.habit"])]
    assert statuses == ["passed", "runtime_error", "timeout", "runtime_error"]


def test_a_call_that_the_host_device_lacks_is_named(run, device):
    outcome = run("graph")
    assert outcome.status == ("passed" if device.facts.is_gpu else "not_supported")
    assert device.facts.is_gpu or re.search("calls cudaGraphCreate.*Run it on a GPU", outcome.message)


def test_a_launcher_may_be_the_reference_and_a_baseline(run):
    reference = f"+verify.kernel={{{SAME}, args: [3, n, x, y, stream]}}"
    right, wrong = (f"{{{SAME}, args: [{HABITS.index(habit)}, n, x, y, stream]}}" for habit in ("bare", "wrong"))
    outcome = run("plain", reference, f"+baselines={{right: {right}, wrong: {wrong}}}")
    assert outcome.status == "passed", outcome.message
    assert [outcome.metrics[f"baselines.{name}.status"] for name in ("right", "wrong")] == ["passed", "incorrect"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("kernel.compiler=nvrtc", r"kernel\.launcher: .*Set kernel\.compiler=nvcc"),
        ("+kernel.grid=4", r"kernel\.grid: kernel\.launcher is given"),
        ("kernel.args=[0, n, x, y]", r"the launcher takes 5"),
        ("kernel.args=[0, n, x, stream, y]", r"args\[3\]: this is the stream, but the parameter is float\*"),
        ("kernel.args=[0, n, x, y, y]", r"args\[4\]: y is a tensor, but the parameter is a cudaStream_t"),
    ],
)
def test_a_config_that_does_not_suit_a_launcher_is_refused(run_on, host, word, message):
    with pytest.raises(ConfigError, match=message):
        run_on(host, word, file=FILE)


def test_a_name_that_is_no_function_is_refused(hopper, write):
    with pytest.raises(CompileError, match=r'kernel\.launcher: rnu does not name .*"rnu" is undefined'):
        compile_kernel(Build(write("void run() {}"), "rnu", compiler="nvcc", is_launcher=True), hopper)


def test_a_function_that_no_file_defines_is_named(run_on, device, write):
    source = write("void elsewhere(int);\nvoid run(float*) { elsewhere(1); }")
    outcome = run_on(device, f"kernel.source={source}", "kernel.launcher=run", "kernel.args=[y]", file=FILE)
    assert outcome.status == "compile_error"
    assert "needs elsewhere(int)" in outcome.message


def test_a_gpus_library_links_from_the_wheels_alone(hopper):
    build = Build(
        FILE.with_suffix(".cu"), "ops::twice(float*)", options=("-lcublas",), compiler="nvcc", is_launcher=True
    )
    assert compile_kernel(build, hopper).path.read_bytes().startswith(b"\x7fELF")


@pytest.mark.gpu
def test_cutlass_passes_through_its_launcher_and_races_ours_and_cublas(run_on, gpu):
    outcome = run_on(gpu, "experiment=cutlass_gemm")
    assert outcome.status == ("passed" if gpu.facts.has_wgmma else "not_supported"), outcome.message
    if gpu.facts.has_wgmma:
        assert not includes_host_code(outcome)
        assert [outcome.metrics[f"baselines.{name}.status"] for name in ("ours", "cublas")] == ["passed"] * 2


@pytest.mark.gpu
@pytest.mark.parametrize(("launcher", "is_captured"), [("sorted", True), ("sorted_unless_empty", False)])
def test_thrust_is_captured_unless_it_returns_a_value(run_on, gpu, write, launcher, is_captured):
    source = write("""
        #include <thrust/count.h>
        #include <thrust/execution_policy.h>
        #include <thrust/sort.h>
        void sorted(int n, const float* x, float* y) {
          thrust::copy_n(thrust::device, x, n, y);
          thrust::sort(thrust::device, y, y + n);
        }
        void sorted_unless_empty(int n, const float* x, float* y) {
          if (thrust::count(thrust::device, x, x + n, 1e30f) < n) sorted(n, x, y);
        }""")
    words = (f"kernel.source={source}", f"kernel.launcher={launcher}", "kernel.args=[n, x, y]", "problem.n=100000")
    outcome = run_on(gpu, *words, "verify.expect.y='sort(x)'", "verify.thorough=all", file=FILE)
    assert outcome.status == "passed", outcome.message
    assert includes_host_code(outcome) != is_captured
