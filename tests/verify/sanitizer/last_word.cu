// Here `flags` has 6 bytes, so its second word is half outside it.
#include <cuda_fp16.h>

#define KERNEL(name) extern "C" __global__ void name(const float* x, float* y, float* w, void* flags)
#define I (blockIdx.x * 128 + threadIdx.x)
#define WORD (static_cast<unsigned*>(flags) + 1)

KERNEL(right_bytes_are_updated_through_their_word) {
  for (unsigned seen = *WORD, assumed = ~seen; assumed != seen;) seen = atomicCAS(WORD, assumed = seen, seen ^ 256);
  y[I] = x[I];
}

KERNEL(stray_read_of_the_whole_word) {
  w[I] = *WORD;  // !
  y[I] = x[I];
}

KERNEL(stray_addition_to_a_pair) {
  atomicAdd(reinterpret_cast<__half2*>(WORD), __half2{0, 0});  // !
  y[I] = x[I];
}
