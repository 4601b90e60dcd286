"""Sources as they are written for nvcc."""

from pathlib import Path

import numpy as np
import pytest

from pipeline.compiler.program import Build

KERNELS = Path(__file__).parent / "kernels"

CUB_SUM = """
#include <cub/cub.cuh>
#include <stdint.h>
__global__ void k(int64_t* x) {
  using Reduce = cub::BlockReduce<int64_t, BLOCK_THREADS>;
  __shared__ Reduce::TempStorage storage;
  const int64_t sum = Reduce(storage).Sum(x[threadIdx.x]);
  if (threadIdx.x == 0) x[0] = sum;
}"""
CUTE_SUM = """
#include <cute/layout.hpp>
#include <iostream>
__global__ void k(long long* x) {
  if (threadIdx.x == 0) x[0] = cute::make_layout(cute::make_shape(32, 64))(0, 63);
}
int main() { std::cout << "hello"; }"""


def test_a_whole_application_runs_unedited(device, execute):
    out = execute(
        device, Build(KERNELS / "application.cu", "scale<float, 8>"), np.zeros(32, np.float32), np.int32(5), block=32
    )
    lane = np.arange(32)
    np.testing.assert_array_equal(out, 8 * lane + 5 + 100 * (lane > 0) + 1000 + 3 + 0.5 + 1)


@pytest.mark.parametrize(
    ("head", "value"),
    [
        ("", "uint(M_PI) + size_t(-INFINITY < 0)"),
        ("typedef unsigned long uint64_t; constexpr float INFINITY = 4;", "uint64_t(INFINITY)"),
        (
            "#include <limits>\n#include <type_traits>",
            "std::numeric_limits<std::conditional_t<true, int, char>>::digits - 27",
        ),
        ("#include <cuda/std/array>\n#include <cstdint>", "cuda::std::array<std::int64_t, 2>{3, 4}[1]"),
        ("#include <cuda.h>\n#include <math_constants.h>", "sizeof(CUtensorMap) / 64 + CUDART_SQRT_TWO_F + 1"),
        ("__device__ int f(dim3 blockDim) { register int x = blockDim.x; return x; }", "f(4)"),
    ],
)
def test_names_that_nvcc_provides_are_there_unless_the_source_has_its_own(device, write, execute, head, value):
    source = write(f"{head}\n__global__ void k(int* x) {{ *x = {value}; }}")
    assert execute(device, Build(source, "k"), np.zeros(1, np.int32)) == 4


def test_a_torch_accessor_and_half_have_torchs_layout(device, write, execute):
    source = """
        #include <torch/extension.h>
        template <class T> __global__ void k(T* x, torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> a) {
          a.data_ = x;
          a[1][2] = a[0][1] * 2 + a.size(1);
        }
        void run(torch::Tensor x) {}"""
    accessor = np.void(np.int32([0, 0, 2, 3, 3, 1]).tobytes())
    assert execute(device, Build(write(source), "k<at::Half>"), np.arange(6, dtype=np.float16), accessor)[5] == 5


@pytest.mark.parametrize("source", [CUB_SUM, CUTE_SUM], ids=["cub", "cute"])
def test_cub_and_cute_run_beside_host_code(device, write, execute, source):
    assert execute(device, Build(write(source), "k", (("BLOCK_THREADS", "64"),)), np.arange(64), block=64)[0] == 2016
