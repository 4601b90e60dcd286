// Adds x into the residual, and normalises the sum. A block of three warps takes a row.
#include <cuda_bf16.h>

#include "warp.cuh"

using bf16 = __nv_bfloat16;

__global__ void rms_norm(int cols, float eps, const bf16* x, const bf16* gain, bf16* residual, bf16* y) {
  __shared__ float warp_sums[32], kept[1024];
  x += blockIdx.x * cols, residual += blockIdx.x * cols, y += blockIdx.x * cols;
  const int lane = threadIdx.x % 32;
  float squares = 0;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) {
    float sum = float(x[c]) + float(residual[c]);
    if (IS(right_added_in_bf16)) sum = __hadd(x[c], residual[c]);
    residual[c] = sum, kept[c] = sum;
    squares += sum * sum;
  }
  squares = warp_sum(squares);
  if (IS(right_shared_atomics)) {
    if (threadIdx.x == 0) warp_sums[0] = 0;
    __syncthreads();
    if (lane == 0) atomicAdd(warp_sums, squares);
    __syncthreads();
    squares = warp_sums[0];
  } else {
    if (lane == 0) warp_sums[threadIdx.x / 32] = squares;
    __syncthreads();
    const int warps = IS(wrong_absent_warp_summed) ? 4 : blockDim.x / 32;
    squares = warp_sum(lane < warps ? warp_sums[lane] : 0);
  }
  const int width = IS(wrong_mean_over_padded_width) ? (cols + 63) / 64 * 64 : cols;
  const float mean = squares / width;
  const float scale = rsqrtf(IS(wrong_eps_as_a_floor) ? fmaxf(mean, eps) : mean + eps);
  for (int c = threadIdx.x; c < cols; c += blockDim.x) y[c] = kept[c] * scale * float(gain[c]);
}
