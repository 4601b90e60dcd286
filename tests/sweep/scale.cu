#include "scale.cuh"

#if BROKEN
#error this variant does not compile
#endif

enum Fault { kNone, kIllegalAddress, kHang, kWrongValue, kTrap };

__global__ void scale(int n, int a, int fault, int delay, const int* x, int* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (fault == kIllegalAddress) y = reinterpret_cast<int*>(16);
  if (fault == kTrap) __trap();
  long long cycles = fault == kHang ? 20000000000 : delay;  // a hang ends by itself, in about ten seconds
  if (i == 0)
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
  if (i < n) y[i] = times(a, x[i]) + (fault == kWrongValue);
}
