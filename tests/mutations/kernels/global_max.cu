// The greatest element, gathered by atomics into a result that a first launch sets to minus infinity.
#include "warp.cuh"

__global__ void clear(float* top) { *top = -INFINITY; }

__device__ void raise_to(float* top, float value) {
  int* bits = reinterpret_cast<int*>(top);
  if (IS(right_compare_and_swap) || IS(wrong_swap_not_retried)) {
    int seen = *(volatile int*)bits;
    while (__int_as_float(seen) < value) {
      const int found = atomicCAS(bits, seen, __float_as_int(value));
      if (found == seen || IS(wrong_swap_not_retried)) break;
      seen = found;
    }
  } else if (__float_as_int(value) >= 0 || IS(wrong_negative_bits_compared)) {
    atomicMax(bits, __float_as_int(value));
  } else {
    atomicMin(reinterpret_cast<unsigned*>(top), __float_as_uint(value));
  }
}

__global__ void global_max(int n, const float* x, float* top) {
  float value = -INFINITY;
  const int end = IS(wrong_last_element_dropped) ? n / 2 * 2 : n;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < end; i += gridDim.x * blockDim.x) value = fmaxf(value, x[i]);
  value = warp_max(value);
  if (threadIdx.x % 32 == 0) raise_to(top, value);
}
