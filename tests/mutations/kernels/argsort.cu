// A stable argsort of each row: an element's place is the count of those that go before it.
#include "form.cuh"

__device__ unsigned ordered_bits(float value) {
  const unsigned bits = __float_as_uint(value == 0 && !IS(wrong_zeros_ordered_by_sign) ? 0.f : value);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

__device__ bool goes_before(float a, int i, float b, int j) {
  if (IS(right_integer_keys) || IS(wrong_zeros_ordered_by_sign))
    return (1ull * ordered_bits(a) << 32 | i) < (1ull * ordered_bits(b) << 32 | j);
  if (IS(wrong_index_in_the_low_bits)) return (ordered_bits(a) & ~63u | i) < (ordered_bits(b) & ~63u | j);
  if (IS(wrong_ties_share_a_place)) return a < b;
  return a < b || (a == b && i < j);
}

__global__ void argsort(int cols, const float* x, int* order) {
  __shared__ float keys[64];
  x += blockIdx.x * cols, order += blockIdx.x * cols;
  const int i = threadIdx.x;
  if (i < cols) keys[i] = x[i];
  __syncthreads();
  if (i >= cols) return;
  int place = 0;
  for (int j = 0; j < cols; ++j) place += goes_before(keys[j], j, keys[i], i);
  order[place] = i;
}
