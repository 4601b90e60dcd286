// Each row as fp8, scaled so that its greatest magnitude is the type's.
#include <cuda_fp8.h>

#include "form.cuh"

__global__ void fp8_scale(int cols, const float* x, __nv_fp8_e4m3* q, float* scales) {
  x += blockIdx.x * cols, q += blockIdx.x * cols;
  float greatest = 0;
  for (int c = threadIdx.x; c < cols; c += 32) greatest = fmaxf(greatest, IS(wrong_no_magnitude) ? x[c] : fabsf(x[c]));
  for (int step = 16; step; step /= 2) greatest = fmaxf(greatest, __shfl_xor_sync(kAllLanes, greatest, step));
  const float scale = fmaxf(greatest, IS(wrong_zero_scale) ? 0 : 1e-10f) / 448;
  if (threadIdx.x == 0) scales[blockIdx.x] = scale;
  for (int c = threadIdx.x; c < cols; c += 32) q[c] = __nv_fp8_e4m3(x[c] / scale);
}
