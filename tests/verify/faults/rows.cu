// A row to a thread. `how` picks the behaviour at run time, so that there is one build.
#include <cuda_fp16.h>

enum { kMax, kMaxFromZero, kMaxIntoOutput, kMinPastEnd, kHangsOnLarge, kTrapsOnLarge, kTrapsOnNegative, kMaxWithoutLast };

__global__ void extreme(int how, int cols, const float* x, float* y) {
  x += threadIdx.x * cols;
  float most = how == kMaxFromZero ? 0 : how == kMaxIntoOutput ? y[threadIdx.x] : x[0], least = x[0];
  for (int c = 0; c < cols - (how == kMaxWithoutLast); ++c) most = fmaxf(most, x[c]);
  for (int c = 0; c < cols; ++c) least = fminf(least, x[c]);
  if (how == kMinPastEnd && threadIdx.x == blockDim.x - 1) least = fminf(least, x[cols]);
  while (how == kHangsOnLarge && *static_cast<const volatile float*>(x) > 100) {}
  if ((how == kTrapsOnLarge && most > 100) || (how == kTrapsOnNegative && most < 0)) __trap();
  y[threadIdx.x] = how == kMinPastEnd ? least : most;
}

// One query a thread, with probabilities rounded to f16 as a tensor core needs them. `lost` keys are left out.
__global__ void attention(int lost, int keys, const __half* s, const __half* v, float* y) {
  s += threadIdx.x * keys;
  float most = -INFINITY, total = 0, sums[16] = {};
  for (int k = 0; k < keys; ++k) most = fmaxf(most, float(s[k]));
  for (int k = 0; k < keys - lost; ++k) {
    float p = expf(float(s[k]) - most);
    total += p;
    for (int d = 0; d < 16; ++d) sums[d] += float(__half(p)) * float(v[16 * k + d]);
  }
  for (int d = 0; d < 16; ++d) y[16 * threadIdx.x + d] = sums[d] / total;
}

__global__ void cosine_transform(float shift, const float* x, float* y) {
  float sum = 0;
  for (int i = 0; i < blockDim.x; ++i) sum += x[i] * cosf(3.14159265f * (i + shift) * threadIdx.x / blockDim.x);
  y[threadIdx.x] = sum;
}

__global__ void quantize(float bias, int cols, const __half* x, signed char* y) {
  x += threadIdx.x * cols, y += threadIdx.x * cols;
  float most = 0;
  for (int c = 0; c < cols; ++c) most = fmaxf(most, fabsf(float(x[c])));
  for (int c = 0; c < cols; ++c) y[c] = __float2int_rn(float(x[c]) * (127 / most) + bias);
}
