// A program with the kinds of host code that public kernel files have.
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <sys/time.h>
#include <thrust/device_vector.h>
#include <torch/extension.h>

#include <algorithm>
#include <cub/cub.cuh>
#include <iostream>
#include <vector>

#include "application.cuh"

using namespace std;
using std::cout;
namespace py = pybind11;

cublasHandle_t handle;
static std::vector<float> times(10);
const std::string title = "scale {";
int lane = 7;  // a host global with the name of a kernel's local

#if 0
void unfinished( {
#endif

#ifdef _WIN32
void pause(unsigned milliseconds) {
#else
void pause(useconds_t milliseconds) {
#endif
#define DEFINED_IN_HOST_CODE 1000
  usleep(milliseconds * 1'000);
}

namespace app::detail {
__constant__ float kSteps[2] = {-INFINITY, 0.5f};
}

template <typename T, int BM>
__global__ void __launch_bounds__(kWidth) scale(T* x, Settings settings) {
  const uint lane = threadIdx.x;
  const uint32_t extra = std::min<uint32_t>(lane, kUp) * hundred() + DEFINED_IN_HOST_CODE;
  const half step = __float2half(std::max(app::detail::kSteps[0], app::detail::kSteps[1]));
  x[lane] = settings.shifted(BM * lane) + extra + std::floor(M_PI) + float(step) + (FLT_MAX > INT_MAX);
};

torch::Tensor scale(torch::Tensor x) {
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "scale", ([&] { scale<scalar_t, 8><<<1, 32>>>(x.data_ptr<scalar_t>(), {}); }));
  return x;
}

DEFINE_LAUNCHER(f32, float)
DEFINE_LAUNCHER(f64, double);

extern "C" {
void* allocate(size_t bytes);
void nothing(std::string) { constexpr int kUnused = 0; };
}

template <class T>
auto total(const thrust::device_vector<T>& values) -> T {
  return thrust::reduce(values.begin(), values.end());
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("scale", py::overload_cast<torch::Tensor>(&scale)); }

int main(int argc, char** argv) {
  Timer timer;
  cout << title << timer.seconds() << endl;
}
