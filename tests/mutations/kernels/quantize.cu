// Each row as bytes, between its least and its greatest value.
#include "form.cuh"

__global__ void quantize(int cols, const float* x, unsigned char* q, float* scales) {
  x += blockIdx.x * cols, q += blockIdx.x * cols;
  float least = INFINITY, greatest = IS(wrong_greatest_starts_at_zero) ? 0 : -INFINITY;
  for (int c = threadIdx.x; c < cols; c += 32) least = fminf(least, x[c]), greatest = fmaxf(greatest, x[c]);
  for (int step = 16; step; step /= 2) {
    least = fminf(least, __shfl_xor_sync(kAllLanes, least, step));
    greatest = fmaxf(greatest, __shfl_xor_sync(kAllLanes, greatest, step));
  }
  const float scale = fmaxf(greatest - least, 1e-6f) / 255;
  if (threadIdx.x == 0) scales[blockIdx.x] = scale;
  for (int c = threadIdx.x; c < cols; c += 32) {
    const float steps = IS(right_reciprocal) ? (x[c] - least) * (1 / scale) : (x[c] - least) / scale;
    q[c] = IS(wrong_truncated) ? int(steps) : __float2int_rn(fminf(steps, 255));
  }
}
