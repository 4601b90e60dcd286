// A whole program, as nvcc would build it: a windowed matrix-vector product with its own launcher and test.
// kernelbed runs the kernel from this file as it is, and ignores the host code.
#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <vector>

#define CHECK(call)                                                                       \
  do {                                                                                    \
    if (cudaError_t status = (call); status != cudaSuccess) {                             \
      std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
      std::exit(EXIT_FAILURE);                                                            \
    }                                                                                     \
  } while (0)

static std::vector<float> timings;

__host__ __device__ inline float hann(uint i, uint n) { return 0.5f - 0.5f * cosf(2 * float(M_PI) * i / n); }

// Each block takes BM rows, one warp each.
template <int BM>
__global__ void __launch_bounds__(32 * BM) windowed_gemv(uint m, uint n, const float* A, const float* x, float* y) {
  uint row = blockIdx.x * BM + threadIdx.y;
  if (row >= m) return;
  float sum = 0;
  for (uint i = threadIdx.x; i < n; i += 32) sum += A[size_t(row) * n + i] * hann(i, n) * x[i];
  for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x == 0) y[row] = sum;
}

template <int BM>
void launch(uint m, uint n, const float* A, const float* x, float* y) {
  windowed_gemv<BM><<<(m + BM - 1) / BM, dim3(32, BM)>>>(m, n, A, x, y);
  CHECK(cudaGetLastError());
}

float* on_device(const std::vector<float>& values) {
  float* pointer;
  CHECK(cudaMalloc(&pointer, values.size() * sizeof(float)));
  CHECK(cudaMemcpy(pointer, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
  return pointer;
}

int main() {
  const uint m = 1024, n = 1024;
  std::vector<float> result(m);
  float *A = on_device(std::vector<float>(m * n, 1)), *x = on_device(std::vector<float>(n, 1)), *y = on_device(result);

  cudaEvent_t start, stop;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  CHECK(cudaEventRecord(start));
  launch<8>(m, n, A, x, y);
  CHECK(cudaEventRecord(stop));
  CHECK(cudaMemcpy(result.data(), y, m * sizeof(float), cudaMemcpyDeviceToHost));
  CHECK(cudaEventElapsedTime(&timings.emplace_back(), start, stop));

  std::cout << "y[0] = " << result[0] << " in " << timings.back() << " ms\n";
  return std::fabs(result[0] - n / 2) < 0.01 ? EXIT_SUCCESS : EXIT_FAILURE;
}
