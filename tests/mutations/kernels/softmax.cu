// Softmax of each row by one warp, with the maximum and the sum found in one pass.
#include "form.cuh"

__device__ float exponential(float x) { return IS(right_base_two) ? exp2f(x * 1.44269504f) : __expf(x); }

// A term of a sum that was kept below `from`, now kept below `to`.
__device__ float rescaled(float term, float from, float to) {
  return from == -INFINITY && !IS(wrong_masked_start) ? 0 : term * exponential(from - to);
}

__global__ void softmax(int cols, const float* x, float* y) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  float top = IS(wrong_maximum_starts_at_flt_min) ? FLT_MIN : -INFINITY, sum = 0;
  for (int c = threadIdx.x; c < cols; c += 32) {
    const float new_top = fmaxf(top, x[c]);
    sum = rescaled(sum, top, new_top) + rescaled(1, x[c], new_top);
    top = new_top;
  }
  for (int step = 16; step; step /= 2) {
    const float their_top = __shfl_xor_sync(kAllLanes, top, step), their_sum = __shfl_xor_sync(kAllLanes, sum, step);
    const float new_top = fmaxf(top, their_top);
    sum = rescaled(sum, top, new_top) + rescaled(their_sum, their_top, new_top);
    top = new_top;
  }
  for (int c = threadIdx.x; c < cols; c += 32) y[c] = exponential(x[c] - top) / sum;
}
