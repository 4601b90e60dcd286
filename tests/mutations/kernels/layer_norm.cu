// Layer normalisation of f16 rows, with sums in f32.
#include <cuda_fp16.h>

#include "form.cuh"

constexpr int kThreads = 128;

__device__ float sum_over_block(float value) {
  __shared__ float warp_sums[32];
  const int lane = threadIdx.x % 32;
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  if (!IS(wrong_buffer_reused_at_once)) __syncthreads();
  if (lane == 0) warp_sums[threadIdx.x / 32] = value;
  __syncthreads();
  value = lane < kThreads / 32 ? warp_sums[lane] : 0;
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

__global__ void layer_norm(int cols, float eps, const __half* x, const __half* gain, __half* y) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  float sum = 0, squares = 0;
  for (int c = threadIdx.x; c < cols; c += kThreads) sum += float(x[c]);
  const float mean = sum_over_block(sum) / cols;
  for (int c = threadIdx.x; c < cols; c += kThreads) {
    const float centred = float(x[c]) - mean;
    if (IS(wrong_squares_in_f16)) squares += float(__half(centred) * __half(centred));
    else squares += IS(wrong_variance_from_raw_squares) ? float(x[c]) * float(x[c]) : centred * centred;
  }
  float variance = sum_over_block(squares) / cols;
  if (IS(wrong_variance_from_raw_squares)) variance -= mean * mean;
  float scale = IS(right_division) ? 1 / sqrtf(variance + eps) : rsqrtf(variance + eps);
  if (IS(wrong_eps_outside_the_root)) scale = 1 / (sqrtf(variance) + eps);
  for (int c = threadIdx.x; c < cols; c += kThreads) {
    const float normal = (float(x[c]) - mean) * scale;
    y[c] = IS(right_rounded_before_the_gain) ? __half(normal) * gain[c] : __half(normal * float(gain[c]));
  }
}
