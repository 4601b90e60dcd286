import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build, Parameter
from pipeline.errors import CompileError, NotSupported

FAMILY = """
namespace ops { template <int N, class T> __global__ void fill(T* x) { *x = N; } }
__global__ void set(int* x) { *x = 1; }
__global__ void set(int* x, int value) { *x = value; }
extern "C" __global__ void plain(int* x) { *x = 3; }
__global__ void declared();
__device__ void helper() {}
"""


@pytest.mark.parametrize(("entry", "value"), [("ops::fill<(8 > 2) + 6, int>", 7), ("set(int*)", 1), ("plain", 3)])
def test_templates_overloads_and_c_linkage_are_entries(device, write, execute, entry, value):
    assert execute(device, Build(write(FAMILY), entry), np.zeros(1, np.int32)) == value


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("plane", "has no kernel plane. It has: ops::fill, set, plain, declared. Did you mean plain"),
        ("fill<1, int>", "Did you mean ops::fill"),
        ("helper", "has no kernel helper"),
        ("set", r"does not name one kernel.*void set\(int\* x\)\n.*void set\(int\* x, int value\)"),
        ("ops::fill<BM, int>", r'"BM" is undefined.*template <int N, class T>'),
        ("plain<4>", "does not name one kernel"),
        ("declared", "does not name one kernel"),
    ],
)
def test_a_wrong_entry_is_answered_with_the_kernels_there_are(hopper, write, entry, message):
    with pytest.raises(CompileError, match=f"(?s)kernel.entry: .*{message}"):
        compile_kernel(Build(write(FAMILY), entry), hopper)


def test_parameters_come_from_the_signature(hopper, write):
    source = """
        template <class A, int N> struct Pair { A a; char b[N]; };
        enum class Mode : short { on };
        typedef unsigned long long Count;
        extern "C" __global__ void k(const float* __restrict__, Count, bool, double, Mode, Pair<double, 3>,
                                     const Pair<int, 1>* const*, signed char) {}"""
    assert compile_kernel(Build(write(source), "k"), hopper).parameters == (
        Parameter("const float*", "pointer", 8),
        Parameter("unsigned long long", "unsigned", 8),
        Parameter("bool", "bool", 1),
        Parameter("double", "float", 8),
        Parameter("Mode", "signed", 2),
        Parameter("Pair<double, 3>", "struct", 16),
        Parameter("const Pair<int, 1>* const*", "pointer", 8),
        Parameter("signed char", "signed", 1),
    )


def test_a_type_too_long_to_demangle_keeps_its_kind_and_size(hopper, write):
    name = "Long" * 400
    binary = compile_kernel(
        Build(write(f"struct {name} {{ int x[3]; }}; __global__ void k({name}, int) {{}}"), "k"), hopper
    )
    assert [(parameter.kind, parameter.size) for parameter in binary.parameters] == [("struct", 12), ("signed", 4)]


def test_resources_are_the_entrys_own(hopper, write):
    source = """
        __global__ void before(float* x) { __shared__ float s[9]; s[threadIdx.x] = 1; __syncthreads(); *x = s[1]; }
        __global__ void __launch_bounds__(1024, 2) k(float* x) {
          __shared__ float s[100];
          float r[80];
          for (int i = 0; i < 80; ++i) r[i] = x[i];
          s[threadIdx.x] = x[0];
          __syncthreads();
          for (int i = 0; i < 80; ++i) x[i] = r[79 - i] * s[i];
        }"""
    resources = compile_kernel(Build(write(source), "k"), hopper).resources
    assert (resources.registers, resources.static_shared_bytes, resources.max_threads) == (32, 400, 1024)
    assert resources.spill_bytes >= 4 * (80 - 32)


@pytest.mark.parametrize("host_code", ["", "#include <vector>\nint main() { std::vector<int> v; k<<<1, 1>>>(); }"])
def test_an_error_names_the_users_file_and_line(hopper, write, host_code):
    header = write("// a header\n\n__device__ int f() { return missing; }\n", "my headers/é.cuh")
    source = write(f'#include "my headers/é.cuh"\n__global__ void k() {{ f(); }}\n{host_code}')
    with pytest.raises(CompileError) as error:
        compile_kernel(Build(source, "k", defines=(("A", "1"), ("B", "2"))), hopper)
    assert str(error.value).startswith(f'{header}:3: error: identifier "missing" is undefined')
    assert str(error.value).count("error:") == 1


@pytest.mark.parametrize("mistake", ["this is not C++", "nonsense here;", "__global__ void other() { oops(); }"])
def test_a_mistake_beside_the_kernel_is_not_taken_for_host_code(hopper, write, mistake):
    with pytest.raises(CompileError, match=r"k\.cu:2: error"):
        compile_kernel(Build(write(f"__global__ void k() {{}}\n{mistake}\n"), "k"), hopper)


@pytest.mark.parametrize(
    ("body", "arch", "message"),
    [
        ("__shared__ float s[1 << 16]; s[threadIdx.x] = 1; __syncthreads(); *x = s[9];", "sm_90a", "262144 bytes"),
        ("__shared__ float s[1 << 14]; s[threadIdx.x] = 1; __syncthreads(); *x = s[9];", "sm_80", "65536 bytes"),
        ('asm volatile("wgmma.fence.sync.aligned;");', "sm_80", "wgmma"),
    ],
)
def test_what_the_compiler_finds_past_a_limit_is_not_supported(hopper, write, body, arch, message):
    with pytest.raises(NotSupported, match=f"{arch}.*{message}"):
        compile_kernel(Build(write(f"__global__ void k(float* x) {{ {body} }}"), "k"), replace(hopper, arch=arch))


def test_too_few_registers_for_an_instruction_is_not_supported(hopper, write):
    registers = ", ".join(f"%{i}" for i in range(128))
    operands = ", ".join(f'"+f"(d[{i}])' for i in range(128))
    source = f"""__global__ void __launch_bounds__(1024) k(float* x) {{
        float d[128] = {{}};
        asm volatile("wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {{{registers}}}, %128, %128, 1, 1, 1, 0, 0;"
                     : {operands} : "l"(x));
        for (int i = 0; i < 128; ++i) x[i] = d[i];
    }}"""
    with pytest.raises(NotSupported, match="registers"):
        compile_kernel(Build(write(source), "k"), hopper)


def test_a_missing_header_says_where_to_get_it(hopper, write):
    for header, remedy in (("mine.h", "kernel.include_dirs"), ("cute/absent.hpp", r"install \S+\[cutlass\]")):
        with pytest.raises(CompileError, match=f"{header} was not found.*{remedy}"):
            compile_kernel(Build(write(f"#include <{header}>\n__global__ void k(cute::T) {{}}"), "k"), hopper)


def test_no_header_comes_from_the_current_folder(hopper, write, monkeypatch):
    monkeypatch.chdir(write("", "elsewhere/stray.h").parent)
    with pytest.raises(CompileError, match=r"stray\.h was not found"):
        compile_kernel(Build(write('#include "stray.h"\n__global__ void k() {}'), "k"), hopper)


def test_options_may_be_written_as_for_nvcc(device, write, execute):
    write("#define FROM_FOLDER 20", "inc/a.h"), write("#define FORCED 300", "forced.h")
    source = write("#include <a.h>\n__global__ void k(int* x) { *x = ONE + TWO + FROM_FOLDER + FORCED; }")
    options = ("-O3", "-DONE", "-D", "TWO=2", "-Iinc", "-include forced.h", "-arch=sm_70", "-Xcompiler", "-fPIC")
    options += ("--expt-relaxed-constexpr", "-std=c++17", "-Xptxas", "-O3", "--use_fast_math", "-lineinfo")
    assert execute(device, Build(source, "k", options=options), np.zeros(1, np.int32)) == 323


def test_an_unknown_option_is_named(hopper, write):
    with pytest.raises(CompileError, match=r"kernel\.options: .*--frobnicate"):
        compile_kernel(Build(write("__global__ void k() {}"), "k", options=("--frobnicate",)), hopper)


def test_a_define_cannot_break_a_library_header(device, write, execute):
    source = """
        #include <cuda_fp16.h>
        #include <kernelbed/tensor_ref.cuh>
        __global__ void k(float* out) { *out = __half2float(__float2half(T + Rank + value + a)); }"""
    defines = (("T", "1"), ("Rank", "2"), ("value", "4"), ("a", "8"))
    assert execute(device, Build(write(source), "k", defines), np.zeros(1, np.float32)) == 15


def test_a_define_takes_the_place_of_the_sources_own(device, write, execute):
    source = write(
        "#define TILE \\\n 16 /* a comment\n that goes on */\n__global__ void k(int* x) { *x = TILE * __LINE__; }"
    )
    assert execute(device, Build(source, "k", (("TILE", "32"),)), np.zeros(1, np.int32)) == 32 * 4


def test_a_define_that_is_also_a_template_parameter_is_pointed_out(hopper, write):
    with pytest.raises(CompileError, match="BM is defined as a macro, and is also a template parameter"):
        compile_kernel(Build(write("template <int BM> __global__ void k() {}"), "k<4>", (("BM", "4"),)), hopper)


def test_a_macro_among_the_members_of_a_class_and_a_dependent_launch_compile(hopper, write):
    source = """
    #include <cuda_runtime.h>
    #define REQUIRE(condition) static_assert(condition)
    template <int N>
    struct Buffer {
      REQUIRE(N > 0);
      Buffer() = default;
      explicit Buffer(const char* name) : first(atoi(name)) {}
      int first;
    };
    __global__ void k(Buffer<4> buffer, int* x) {
      cudaGridDependencySynchronize();
      *x = buffer.first;
      cudaTriggerProgrammaticLaunchCompletion();
    }"""
    assert [parameter.size for parameter in compile_kernel(Build(write(source), "k"), hopper).parameters] == [4, 8]


def test_a_debug_build_leaves_later_builds_as_they_would_be(write, tmp_path):
    """It needs a process in which NVRTC has not yet run."""
    script = """
import sys
from dataclasses import replace
from pathlib import Path
from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.config.request import load_request
from pipeline.device.host.limits import host_facts
from pipeline.measure.machine_code import machine_code
from pipeline.operations.plan import plan_case

facts = replace(host_facts("sm_80"), kind="cuda")
words = ["kernel=conv2d_tiled", "problem.n=32", "problem.pad=1", "kernel.params.tile_m=32", "kernel.params.tile_n=32"]
build = plan_case(load_request(None, words).base, facts).subject.launches[0].build
for options in ((), ("-G",), ("-Ofc=max",)):
    compile_kernel(Build(Path(sys.argv[1]), "k", options=options), facts)
    again = replace(build, defines=(*build.defines, ("AFTER", str(options))))
    print(machine_code([compile_kernel(again, facts)], (8, 0))["machine_code"])
"""
    source, environment = write("__global__ void k(float* y) { *y = 1; }"), {"KERNELBED_CACHE": str(tmp_path / "cache")}
    digests = subprocess.check_output([sys.executable, "-c", script, source], env=os.environ | environment, text=True)
    assert len(digests.split()) == 3
    assert len(set(digests.split())) == 1
