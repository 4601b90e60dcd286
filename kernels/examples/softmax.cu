#include "block_reduce.cuh"

// One block a row. Subtracting the row's largest value keeps exp from overflowing.
__global__ void softmax(const float* x, float* y, int cols) {
  x += size_t(blockIdx.x) * cols;
  y += size_t(blockIdx.x) * cols;

  float largest = -INFINITY;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) largest = fmaxf(largest, x[c]);
  largest = block_max(largest);

  float sum = 0;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) sum += __expf(x[c] - largest);
  sum = block_sum(sum);

  for (int c = threadIdx.x; c < cols; c += blockDim.x) y[c] = __expf(x[c] - largest) / sum;
}
