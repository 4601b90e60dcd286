// f16 to int8 with a given scale and zero point, four values to a word. Ties go to the even integer.
#include <cuda_fp16.h>

#include "form.cuh"

__device__ int quantized(float value, float scale, int zero) {
  const float steps = value / scale;
  if (IS(right_magic_number))
    return __float_as_int(fminf(fmaxf(steps, -128 - zero), 127 - zero) + 12582912.f) - 0x4b400000 + zero;
  if (IS(wrong_clamped_before_the_zero_point)) return int(fminf(fmaxf(rintf(steps), -128), 127)) + zero;
  if (IS(wrong_through_a_short)) return min(max(short(__float2int_rn(steps)) + zero, -128), 127);
  return fminf(fmaxf((IS(wrong_ties_away_from_zero) ? roundf(steps) : rintf(steps)) + zero, -128), 127);
}

__global__ void static_int8(int n, float scale, int zero, const half* x, signed char* q) {
  const int first = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (first + 4 <= n || (IS(wrong_whole_vector_loaded_at_the_tail) && first < n)) {
    const uint2 loaded = __ldg(reinterpret_cast<const uint2*>(x + first));
    const half* values = reinterpret_cast<const half*>(&loaded);
    unsigned word = 0;
    for (int i = 0; i < 4; ++i) word |= (quantized(values[i], scale, zero) & 255u) << 8 * i;
    if (first + 4 <= n) *reinterpret_cast<unsigned*>(q + first) = word;
    else for (int i = first; i < n; ++i, word >>= 8) q[i] = word;
  } else {
    for (int i = first; i < n; ++i) q[i] = quantized(x[i], scale, zero);
  }
}
