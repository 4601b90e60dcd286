#include "common.cuh"

template <bool IS_ORDERED>
__global__ void add(const float* x, float* y) {
  __shared__ float s[128];
  s[T] = x[THEIRS(1)];
  if (IS_ORDERED) __syncwarp();
  y[I] = fmaxf(y[I], 0) + s[PARTNER(1)];
}

void clear_and_add(const float* x, float* y, float* w, int cleared, bool is_ordered) {
  cudaMemsetAsync(w, 0, cleared * sizeof(float));
  (is_ordered ? add<true> : add<false>)<<<4, 128>>>(x, w);
  cudaMemcpyAsync(y, w, 512 * sizeof(float), cudaMemcpyDeviceToDevice);
}
