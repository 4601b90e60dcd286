// A five-tap filter along each row, whose tiles arrive by cp.async in two stages.
#include "form.cuh"

constexpr int kTile = 64, kTaps = 5;

__device__ void fetch(float* stage, const float* x, int first, int cols) {
  for (int i = threadIdx.x; i < kTile + kTaps - 1; i += kTile) {
    const bool is_inside = first + i < cols;
    const unsigned to = __cvta_generic_to_shared(stage + i);
    if (IS(right_zero_filled))
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(x + min(first + i, cols - 1)),
                   "r"(is_inside ? 4 : 0) : "memory");
    else if (is_inside) asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(x + first + i) : "memory");
    else if (!IS(wrong_stale_tail)) stage[i] = 0;
  }
}

__global__ void fir(int cols, const float* taps, const float* x, float* y) {
  __shared__ float stages[2][kTile + kTaps - 1];
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  fetch(stages[0], x, 0, cols);
  asm volatile("cp.async.commit_group;" ::: "memory");
  for (int first = 0, now = 0; first < cols; first += kTile, now ^= 1) {
    const bool has_next = first + kTile < cols;
    if (IS(right_one_barrier)) {
      asm volatile("cp.async.wait_all;" ::: "memory");
      __syncthreads();
      if (has_next) fetch(stages[now ^ 1], x, first + kTile, cols);
    } else {
      if (has_next) fetch(stages[now ^ 1], x, first + kTile, cols);
      if (has_next || !IS(wrong_last_group_not_awaited)) asm volatile("cp.async.commit_group;" ::: "memory");
      if (IS(wrong_barrier_before_the_wait)) __syncthreads();
      asm volatile("cp.async.wait_group 1;" ::: "memory");
      if (!IS(wrong_barrier_before_the_wait)) __syncthreads();
    }
    float sum = 0;
    for (int t = 0; t < kTaps; ++t) sum += taps[t] * stages[now][threadIdx.x + t];
    if (first + threadIdx.x < cols) y[first + threadIdx.x] = sum;
    if (IS(wrong_stage_released_by_the_warp)) __syncwarp();
    else if (!IS(right_one_barrier)) __syncthreads();
  }
}
