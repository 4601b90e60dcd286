// A histogram of bytes, counted in shared memory and added to the result.
#include "form.cuh"

constexpr int kBins = 256;

__global__ void histogram(int n, const unsigned char* x, int* counts) {
  __shared__ int bins[kBins];
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) bins[bin] = 0;
  if (!IS(wrong_no_barrier_after_clearing)) __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    const int bin = IS(wrong_signed_bytes) ? abs(int((signed char)x[i])) : x[i];
    if (IS(right_one_add_for_equal_lanes)) {
      const unsigned equal = __match_any_sync(__activemask(), bin);
      if (threadIdx.x % 32 == __ffs(equal) - 1) atomicAdd(&bins[bin], __popc(equal));
    } else {
      atomicAdd(&bins[bin], 1);
    }
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) {
    if (IS(wrong_plain_merge)) counts[bin] += bins[bin];
    else atomicAdd(&counts[bin], bins[bin]);
  }
}
