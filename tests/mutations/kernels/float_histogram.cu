// Sixteen bins over [-2, 2]. The last holds its upper edge, and values outside are left out.
#include "form.cuh"

constexpr int kBins = 16;

__device__ int bin_of(float value) {
  if (value == 2 && !IS(wrong_upper_edge_left_out)) return kBins - 1;
  if (!(fabsf(value) < 4)) return -1;
  const int bin = IS(wrong_truncated_toward_zero) ? int(value * 4 + 8) : int(floorf(value * 4)) + 8;
  return bin < kBins ? bin : -1;
}

__global__ void float_histogram(int n, const float* x, int* counts) {
  __shared__ unsigned bins[2][kBins];
  const int lane = threadIdx.x % 32;
  unsigned* own = bins[threadIdx.x / 32];
  if (lane < kBins) own[lane] = 0;
  __syncwarp();
  for (int first = blockIdx.x * 64; first < n; first += gridDim.x * 64) {
    const int bin = first + threadIdx.x < n ? bin_of(x[first + threadIdx.x]) : -1;
    if (IS(right_ballots)) {
      for (int b = 0; b < kBins; ++b) {
        const unsigned votes = __ballot_sync(kAllLanes, bin == b);
        if (lane == b) own[b] += __popc(votes);
      }
    } else if (bin >= 0) {
      if (IS(wrong_byte_counters)) atomicAdd(own + bin / 4, 1u << bin % 4 * 8);
      else atomicAdd(own + bin, 1);
    }
  }
  __syncwarp();
  if (lane >= kBins) return;
  const int count = IS(wrong_byte_counters) ? own[lane / 4] >> lane % 4 * 8 & 255 : own[lane];
  if (IS(wrong_atomic_of_the_block)) atomicAdd_block(counts + lane, count);
  else atomicAdd(counts + lane, count);
}
