// A prefix sum in one launch: each tile waits for the total of those before it.
#include "form.cuh"

__device__ float await_total(int tile, float* totals, unsigned long long* flags) {
  unsigned long long flag;
  if (IS(right_acquire_and_release)) {
    do asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(flag) : "l"(flags + tile) : "memory");
    while (!flag);
    return totals[tile];
  }
  do flag = *(volatile unsigned long long*)(flags + tile);
  while (!flag);
  if (IS(right_total_inside_the_flag)) return __uint_as_float(unsigned(flag));
  if (!IS(wrong_reader_has_no_fence)) __threadfence();
  return totals[tile];
}

__device__ void publish(int tile, float total, float* totals, unsigned long long* flags) {
  if (IS(right_total_inside_the_flag)) {
    *(volatile unsigned long long*)(flags + tile) = 1ull << 32 | __float_as_uint(total);
    return;
  }
  totals[tile] = total;
  if (IS(right_acquire_and_release)) {
    asm volatile("st.release.gpu.u64 [%0], 1;" ::"l"(flags + tile) : "memory");
    return;
  }
  if (IS(wrong_fence_of_the_block)) __threadfence_block();
  else if (!IS(wrong_fence_after_the_flag)) __threadfence();
  atomicExch(flags + tile, 1ull);
  if (IS(wrong_fence_after_the_flag)) __threadfence();
}

__global__ void chained_scan(int n, const float* x, float* y, int* tickets, float* totals, unsigned long long* flags) {
  const int lane = threadIdx.x;
  const int tile = __shfl_sync(kAllLanes, lane == 0 ? atomicAdd(tickets, 1) : 0, 0), i = tile * 32 + lane;
  float sum = i < n ? x[i] : 0, before = 0;
  for (int step = 1; step < 32; step *= 2) {
    const float lower = __shfl_up_sync(kAllLanes, sum, step);
    if (lane >= step) sum += lower;
  }
  if (lane == 31) {
    if (tile) before = await_total(tile - 1, totals, flags);
    publish(tile, before + sum, totals, flags);
  }
  before = __shfl_sync(kAllLanes, before, 31);
  if (i < n) y[i] = before + sum;
}
