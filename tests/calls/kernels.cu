// Writes which variant ran. It is right only for an n that BLOCK divides.
template <class T, int BLOCK> __global__ void twice(const T* x, T* y, int* variant) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  y[i] = x[i] + x[i];
  if (i == 0) *variant = BLOCK;
}

__constant__ float table[4];
__constant__ float gain;

struct Rows {
  int count;
  const float* data;
};

// Takes every form of argument that lives in memory.
__global__ void gather(Rows rows, const float* const* parts, float* sums, int* counter, float* y) {
  const int i = threadIdx.x;
  if (i < rows.count) y[i] += gain * rows.data[i] + parts[i % 2][i] * table[i % 4] + sums[i] + *counter;
  __syncthreads();
  if (i < rows.count) sums[i] = -1;
}

__global__ void pairs(const float* x, int ld, int n, float* y) {
  for (int i = 0; i < n; ++i) y[blockIdx.x * n + i] = x[blockIdx.x * ld + 2 * i] + x[blockIdx.x * ld + 2 * i + 1];
}
