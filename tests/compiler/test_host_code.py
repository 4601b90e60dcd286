"""What NVRTC is given of a source that is written for nvcc."""

import numpy as np
import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.errors import CompileError

HOST_FUNCTION = "void h(float* y) { cudaMalloc(&y, 4); }"


@pytest.fixture
def value_of(device, write, execute):
    def value_of(head, expression):
        source = write(f"{head}\n__global__ void k(float* y, int twelve) {{ *y = {expression}; }}")
        return execute(device, Build(source, "k"), np.zeros(1, np.float32), np.int32(12))

    return value_of


@pytest.mark.parametrize(
    "declarations",
    [
        "#define AL alignas(16)\nstruct AL S { float v; };",
        "#define AL(n) __align__(n)\nstruct AL(16) S { float v; };",
        "#define A1 [[nodiscard]]\n#define A2 A1\nstruct B {};\nstruct A2 S final { float v; };",
        "#define OLD(f) f __attribute__((deprecated))\nOLD(void f(int));\nstruct S { float v; };",
        '#define OLD(f, why) f\nOLD(int f(\n  int a,\n  int b),\n  "no");\nstruct S { float v; };',
        "#define NEVER [[noreturn]]\n#define FORMAT(...) __attribute__((format(printf, __VA_ARGS__)))\n"
        "NEVER FORMAT(1, 2)\nvoid fail(const char*, ...);\nstruct S { float v; };",
        "#define BOUNDS(n) __launch_bounds__(n)\n__global__ void BOUNDS(32) other() {}\nstruct S { float v; };",
        "__extension__ typedef struct { float v; } S;",
    ],
)
def test_a_macro_in_a_declaration_does_not_take_device_code_away(value_of, declarations):
    assert value_of(f"{declarations}\n{HOST_FUNCTION}", "S{3}.v") == 3


def test_gccs_built_ins_work_in_constants_and_at_run_time(value_of):
    facts = """
        __builtin_clz(N) == 28 && __builtin_clzll(N) == 60 && __builtin_ctz(N) == 2
        && __builtin_ctzl(N * 1L << 40) == 42
        && __builtin_popcount(N) == 2 && __builtin_parity(N + 1) == 1 && __builtin_ffs(N) == 3 && __builtin_ffs(0) == 0
        && __builtin_bswap32(N) == 0x0c000000 && __builtin_bswap64(N) == 12UL << 56""".replace("\n", " ")
    head = f"static_assert({facts.replace('N', '12')});\n"
    head += '__device__ int f(int& n) { __typeof__(n) m = n; __asm__ __volatile__("" : "+r"(m)); return ++m - n; }'
    assert value_of(head, f"({facts.replace('N', 'twelve')}) + f(twelve) + offsetof(int4, z)") == 10


def test_pytorchs_types_have_their_bits_and_loads(value_of):
    head = """#include <torch/all.h>
        __device__ const c10::BFloat16 three(0x4040, c10::BFloat16::from_bits());
        static_assert(sizeof(at::acc_type<at::Half, true>) == 4 && sizeof(at::acc_type<int, true>) == 8);"""
    expression = "float(__ldg(&three)) + (at::Half(2).x == 0x4000) + float(c10::Float8_e4m3fn(17.5f))"
    expression += " + float(std::numeric_limits<c10::Float8_e4m3fn>::max()) + std::numeric_limits<at::Half>::lowest()"
    assert value_of(head, expression) == 3 + 1 + 18 + 448 - 65504


def test_branches_that_each_close_a_condition_and_open_a_block_are_read_as_one(value_of):
    head = "void h(float* y) {\n if (y &&\n#ifdef OLD\n *y) {\n#else\n y[1]) {\n#endif\n cudaFree(y); }\n}"
    assert value_of(f"{head}\nconstexpr int three = 3;", "three") == 3


@pytest.mark.parametrize("mark", ["__device__", "__host__ __device__", "ANYWHERE"])
def test_a_lambda_may_be_marked_for_the_device(value_of, mark):
    assert value_of("#define ANYWHERE __host__ __device__", f"[=] {mark} (int n) {{ return n + twelve; }}(2)") == 14


def test_pytorchs_mark_for_both_sides_may_stand_on_a_variable(value_of):
    head = "#include <torch/all.h>\ntemplate <class T> C10_HOST_DEVICE static constexpr T seven = 7;"
    assert value_of(head, "seven<int>") == 7


def test_pytorchs_types_have_their_names_of_the_stable_abi(value_of):
    head = "#include <torch/csrc/stable/tensor.h>\nusing torch::headeronly::Half, torch::headeronly::Float8_e4m3fn;"
    assert value_of(head, "Half(2).x + float(Float8_e4m3fn(17.5f))") == 0x4000 + 18


def test_a_kernels_result_may_be_an_enable_if(device, write, execute):
    source = write("""#include <type_traits>
        template <int W> __global__ std::enable_if_t<(W > 0)> k(int* y) { *y = 1; }
        template <int W> __global__ std::enable_if_t<(W == 0)> k(int* y) { *y = 2; }""")
    assert [execute(device, Build(source, f"k<{width}>"), np.zeros(1, np.int32)) for width in (1, 0)] == [1, 2]


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
@pytest.mark.parametrize("body", ["int B = 1;", "const float* B = y;"])
def test_a_param_that_became_a_macro_is_pointed_out(hopper, write, body, compiler):
    source = write(f"__global__ void k(float* y) {{ {body} }}")
    with pytest.raises(CompileError, match=r"param B became a macro.*kernel\.defines"):
        compile_kernel(Build(source, "k", (("B", "2"),), compiler=compiler), hopper)


def test_a_param_beside_another_mistake_is_not_blamed(hopper, write):
    with pytest.raises(CompileError) as error:
        compile_kernel(Build(write("__global__ void k(float* y) { *y = oops * B; }"), "k", (("B", "2"),)), hopper)
    assert "became a macro" not in str(error.value)
