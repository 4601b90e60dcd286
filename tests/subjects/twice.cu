__global__ void twice(const float* x, float* y, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = 2 * x[i];
}

__constant__ float factor;

__global__ void scaled(const float* x, float* y, int n, float divisor) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = factor / divisor * x[i];
}

__global__ void faults(const float* x, float* y, int n) { y[size_t(n) << 32] = *x; }
