// The last steps of the sum have no barrier, as in kernels from before Volta.
__global__ void sum(int* values) {
  __shared__ int partial[128];
  const int t = threadIdx.x;
  partial[t] = values[blockIdx.x * 128 + t];
  __syncthreads();
  if (t < 64) partial[t] += partial[t + 64];
  __syncthreads();
  if (t < 32) {
    volatile int* shared = partial;
    for (int distance = 32; distance; distance /= 2) shared[t] += shared[t + distance];
  }
  if (t == 0) values[blockIdx.x * 128] = partial[0];
}
