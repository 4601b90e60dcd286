#include "block_reduce.cuh"

// Leaves one sum for each block. A second launch, of one block, sums those.
__global__ void sum_by_block(const float* x, long long n, float* sums) {
  float sum = 0;
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
