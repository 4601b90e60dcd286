// A bitonic sort of each row, padded to a power of two.
#include "form.cuh"

constexpr int kPadded = 128;

__global__ void sort(int cols, const float* x, float* y) {
  __shared__ float keys[kPadded];
  const int t = threadIdx.x;
  keys[t] = t < cols ? x[blockIdx.x * cols + t] : IS(wrong_finite_padding) ? 1000.f : INFINITY;
  __syncthreads();
  for (int run = 2; run <= kPadded; run *= 2) {
    for (int distance = run / 2; distance; distance /= 2) {
      const int other = t ^ distance;
      if (other > t && (keys[t] > keys[other]) == !(t & run)) {
        const float held = keys[t];
        keys[t] = keys[other], keys[other] = held;
      }
      const bool stays_in_warp = distance < 32 && (distance > 1 || run < 32);  // this step and the next
      if (IS(right_warp_barriers) && stays_in_warp) __syncwarp();
      else if (!(IS(wrong_warps_taken_to_be_in_step) && stays_in_warp)) __syncthreads();
    }
  }
  if (t < cols) y[blockIdx.x * cols + t] = keys[t];
}
