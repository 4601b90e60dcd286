#include <cuda_bf16.h>

// With BUG, the offset of a row overflows an int.
__global__ void negate(int cols, const __nv_bfloat16* x, __nv_bfloat16* y) {
  long long first = BUG ? int(blockIdx.x) * cols : (long long)blockIdx.x * cols;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) y[first + c] = -x[first + c];
}
