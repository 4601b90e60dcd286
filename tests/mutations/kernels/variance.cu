// Each row's unbiased variance, by Welford's updates and a merge across the warp.
#include "warp.cuh"

__global__ void variance(int cols, const float* x, float* y) {
  x += blockIdx.x * cols;
  float count = 0, mean = 0, spread = 0;
  if (IS(right_two_passes)) {
    for (int c = threadIdx.x; c < cols; c += 32) mean += x[c];
    mean = warp_sum(mean) / cols;
    for (int c = threadIdx.x; c < cols; c += 32) spread += (x[c] - mean) * (x[c] - mean);
    spread = warp_sum(spread);
  } else {
    for (int c = threadIdx.x; c < cols; c += 32) {
      const float delta = x[c] - mean;
      mean += __fdividef(delta, ++count);
      spread += delta * (x[c] - mean);
    }
    for (int step = 16; step; step /= 2) {
      const float other = __shfl_xor_sync(kAllLanes, count, step), delta = __shfl_xor_sync(kAllLanes, mean, step) - mean;
      const float share = IS(wrong_counts_taken_as_equal) ? 0.5f : other / (count + other);
      spread += __shfl_xor_sync(kAllLanes, spread, step) + delta * delta * count * share;
      mean += delta * share, count += other;
    }
  }
  if (threadIdx.x == 0) y[blockIdx.x] = spread / (IS(wrong_biased) ? cols : cols - 1);
}
