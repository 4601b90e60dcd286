// The sum of a long vector: each block leaves a part, and the last block to finish adds them up.
#include "form.cuh"

constexpr int kThreads = 128;

__device__ float sum_over_block(float value, float* parts) {
  const int t = threadIdx.x;
  if (IS(right_shuffles)) {
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
    if (t % 32 == 0) parts[t / 32] = value;
    __syncthreads();
    value = parts[0] + parts[1] + parts[2] + parts[3];
    __syncthreads();
    return value;
  }
  parts[t] = value;
  __syncthreads();
  for (int step = kThreads / 2; step >= 32; step /= 2) {
    if (t < step) parts[t] += parts[t + step];
    __syncthreads();
  }
  if (t < 32) {
    volatile float* in_step = parts;
    for (int step = 16; step; step /= 2) {
      if (IS(wrong_volatile_warp_tail)) {
        in_step[t] = in_step[t] + in_step[t + step];
      } else {
        const float pair = parts[t] + parts[t + step];
        if (!IS(wrong_no_syncwarp_after_read)) __syncwarp();
        parts[t] = pair;
        __syncwarp();
      }
    }
  }
  __syncthreads();
  value = parts[0];
  __syncthreads();
  return value;
}

__global__ void sum(int n, const float* x, float* block_sums, unsigned* finished, float* total) {
  __shared__ float parts[kThreads];
  __shared__ bool is_last;
  float own = 0;
  const int end = IS(wrong_tail_dropped) ? n / 4 * 4 : n;
  for (int i = blockIdx.x * kThreads + threadIdx.x; i < end; i += gridDim.x * kThreads) own += x[i];
  own = sum_over_block(own, parts);
  if (threadIdx.x == 0) {
    block_sums[blockIdx.x] = own;
    if (!IS(wrong_no_fence)) __threadfence();
    is_last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
    if (!IS(wrong_no_fence)) __threadfence();
  }
  __syncthreads();
  if (!is_last) return;
  own = sum_over_block(threadIdx.x < gridDim.x ? block_sums[threadIdx.x] : 0, parts);
  if (threadIdx.x == 0) *total = own;
}
