// Streams x to y with `rounds` of arithmetic on each element. The whole grid is resident, and every block first waits
// for `cycles`, so the kernel is slower by exactly that.
__global__ void delayed(const float* x, float* y, int n, int rounds, unsigned cycles) {
  for (const unsigned start = clock(); unsigned(clock()) - start < cycles;) {
  }
  for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < n; at += gridDim.x * blockDim.x) {
    float value = x[at];
    for (int round = 0; round < rounds; ++round) value = value * 0.5f + 0.25f;
    y[at] = value;
  }
}
