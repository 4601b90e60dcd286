// The running sum of each row, a tile at a time.
#include "form.cuh"

constexpr int kThreads = 128, kWarps = kThreads / 32;

__device__ float scan_by_shuffles(float value) {
  __shared__ float warp_sums[kWarps];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int step = 1; step < 32; step *= 2) {
    const float below = __shfl_up_sync(kAllLanes, value, step);
    if (lane >= step) value += below;
  }
  if (lane == 31) warp_sums[warp] = value;
  __syncthreads();
  for (int earlier = 0; earlier < warp; ++earlier) value += warp_sums[earlier];
  return value;
}

__device__ float scan_in_place(float value) {
  __shared__ float tile[kThreads];
  tile[threadIdx.x] = value;
  for (int step = 1; step < kThreads; step *= 2) {
    __syncthreads();
    if (threadIdx.x >= step) value += tile[threadIdx.x - step];
    if (!IS(wrong_in_place_with_one_barrier)) __syncthreads();
    tile[threadIdx.x] = value;
  }
  return value;
}

__global__ void scan(int cols, const float* x, float* y) {
  __shared__ float carry;
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  if (threadIdx.x == 0) carry = 0;
  for (int start = 0; start < cols; start += kThreads) {
    const int c = start + threadIdx.x;
    float value = c < cols || IS(wrong_unguarded_load) ? x[c] : 0;
    value = IS(right_in_place) || IS(wrong_in_place_with_one_barrier) ? scan_in_place(value) : scan_by_shuffles(value);
    value += carry;
    if (c < cols) y[c] = value;
    if (!IS(wrong_carry_overwritten_early)) __syncthreads();
    if (threadIdx.x == kThreads - 1) carry = value;
    __syncthreads();
  }
}
