from functools import partial

import numpy as np
import pytest

from pipeline.compiler import toolkit
from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build, Parameter
from pipeline.errors import CompileError, DeviceError, NotInstalled, NotSupported

by_nvcc = partial(Build, compiler="nvcc")

WHOLE_FILE = """
#include <numeric>
#include <cublas_v2.h>
#include "parts/tile.h"
#define SHIFT 1
namespace { __constant__ int table[2]; }
struct Handle { cublasHandle_t handle; ~Handle() { cublasDestroy(handle); } } of_the_host;
__global__ void too_large(float* x) { __shared__ float s[1 << 16]; s[threadIdx.x] = 1; __syncthreads(); *x = s[9]; }
template <int N> static __global__ void __launch_bounds__(64) k(int* x, short scale) {
  *x = scale * std::gcd(N, 18) + SHIFT + kTile + T + table[1];
}"""
EXPERIMENT = """
problem: {n: 32}
tensors: {y: {dtype: f32, extent: [n], role: output}}
kernel: {source: k.cu, entry: k<1>, compiler: nvcc, grid: 1, block: n, args: [y]}
verify: {kernel: {entry: k<2>, grid: 1, block: n, args: [y]}}
baselines: {same_file: {entry: k<2>, grid: 1, block: n, args: [y]}}
timing: {samples: 1, warmup: 0}
"""
ONLY_FOR_NVCC = """#include <numeric>
template <int> __global__ void k(float* y) { y[threadIdx.x] = std::gcd(threadIdx.x, 12u); }"""


@pytest.fixture
def find_nvcc_again():
    toolkit.nvcc.cache_clear()
    yield
    toolkit.nvcc.cache_clear()


def test_a_file_is_taken_as_it_is(device, write, execute):
    write("constexpr int kTile = 300;", "a $b, c/parts/tile.h")
    source = write(WHOLE_FILE)
    defines, options = (("SHIFT", "20"), ("T", "4000")), ("-O3", "-Xcompiler", "-fPIC", "-arch=sm_70", "-lcublas")
    build = by_nvcc(source, "k<12>", defines, options, (source.parent / "a $b, c",), symbols=("table",))
    assert execute(device, build, np.zeros(1, np.int32), np.int16(-1)) == 4320 - 6
    binary = compile_kernel(build, device.facts)
    assert binary.parameters == (Parameter("int*", "pointer", 8), Parameter("short", "signed", 2))
    assert binary.resources.max_threads == 64
    assert device.load(binary).symbol("table")[1] == 8


def test_the_reference_and_a_baseline_in_the_kernels_file_take_its_compiler(device, write, run_on):
    write(ONLY_FOR_NVCC)
    outcome = run_on(device, file=write(EXPERIMENT, "k.yaml"))
    assert (outcome.status, outcome.metrics["baselines.same_file.status"]) == ("passed", "passed")


def test_the_text_that_was_read_is_compiled_whatever_the_file_holds_by_now(hopper, write):
    source = write("this has changed")
    binary = compile_kernel(by_nvcc(source, "k"), hopper, {source: "__global__ void k(double) {}"})
    assert binary.parameters[0].type_name == "double"


def test_a_macro_in_the_options_reaches_the_libraries_and_a_param_does_not(hopper, write):
    source = write("#include <cuda_fp16.h>\n__global__ void k(char) {}")
    with pytest.raises(CompileError, match=r"cuda_fp16\.h"):
        compile_kernel(by_nvcc(source, "k", options=("-Dhalf2=0",)), hopper)
    assert compile_kernel(by_nvcc(source, "k", (("half2", "0"),)), hopper).lowered_name == "_Z1kc"


def test_a_fault_names_its_source_line(host, write, execute):
    build = by_nvcc(write("\n\n__global__ void k(int* x) { atomicAdd(x + (1 << 20), 1); }"), "k")
    with pytest.raises(DeviceError, match=r"^[^\n]*k\.cu:3"):
        execute(host, build, np.zeros(1, np.int32))


@pytest.mark.parametrize(
    ("text", "settings", "error", "message"),
    [
        ("\n__global__ void k() { oops(); }", {}, CompileError, r'^\S+k\.cu:2: error: identifier "oops"'),
        ("#include <mine.h>", {}, CompileError, r"(?s)^\S+k\.cu:1.*mine\.h was not found.*include_dirs"),
        ("__global__ void l() {}", {}, CompileError, "kernel.entry: .* has no kernel k. It has: l"),
        ("__device__ void k() {}", {}, CompileError, "kernel.entry: .* has no kernel k"),
        ("__global__ void k() {}", {"symbols": ("c",)}, CompileError, "kernel.constants: .* variable c"),
        ("__global__ void k() {}", {"options": ("--frobnicate",)}, CompileError, "kernel.options: .*--frobnicate"),
        (WHOLE_FILE.split("\n")[7].replace("too_large", "k"), {}, NotSupported, "sm_90a.*262144 bytes"),
    ],
)
def test_errors_are_told_as_nvrtcs_are(hopper, write, text, settings, error, message):
    with pytest.raises(error, match=message):
        compile_kernel(by_nvcc(write(text), "k", **settings), hopper)


def test_an_error_of_nvrtcs_names_nvcc_only_if_that_takes_the_source(hopper, write):
    with pytest.raises(CompileError, match=r"nvcc compiles this source\. Use kernel\.compiler=nvcc"):
        compile_kernel(Build(write(ONLY_FOR_NVCC), "k<1>"), hopper)
    with pytest.raises(CompileError) as error:
        compile_kernel(Build(write(ONLY_FOR_NVCC.replace("gcd", "gdc")), "k<1>"), hopper)
    assert "nvcc" not in str(error.value).replace(str(write("")), "")


@pytest.mark.usefixtures("find_nvcc_again")
def test_without_nvcc_the_errors_say_how_to_get_it_and_that_it_may_help(hopper, write, monkeypatch):
    monkeypatch.delenv("CUDACXX", raising=False)
    monkeypatch.setattr(toolkit.pathfinder, "find_nvidia_binary_utility", lambda name: None)
    monkeypatch.setenv("PATH", "/nowhere")
    toolkit.nvcc_release.cache_clear()
    with pytest.raises(NotInstalled, match=r"kernel\.compiler: nvcc was not found.*toolkit"):
        compile_kernel(by_nvcc(write(ONLY_FOR_NVCC), "k<3>"), hopper)
    with pytest.raises(CompileError, match=r"If nvcc compiles the source, use kernel\.compiler=nvcc"):
        compile_kernel(Build(write(ONLY_FOR_NVCC), "k<3>"), hopper)


def test_thrust_runs_in_a_kernel(device, write, execute):
    source = write("""#include <thrust/binary_search.h>
        #include <thrust/execution_policy.h>
        __global__ void k(int* x) { *x = thrust::lower_bound(thrust::seq, x + 1, x + 9, *x) - x; }""")
    assert execute(device, by_nvcc(source, "k"), np.int32([25, *range(0, 80, 10)]))[0] == 4


def test_a_source_that_only_cxx17_allows_needs_no_option(hopper, write):
    source = write("__global__ void k(int concept) {}")
    assert compile_kernel(by_nvcc(source, "k"), hopper).parameters[0].type_name == "int"
    with pytest.raises(CompileError):
        compile_kernel(by_nvcc(source, "k", options=("-std=c++20",)), hopper)
