#include <kernelbed/tensor_ref.cuh>

struct Term {
  char sign;
  const float* values;
  short shift;
  double weights[2];
};

struct Tag {};

__constant__ float table[8];
__constant__ int offsets[2];
__device__ float bias;

__global__ void gather(const float* const* rows, Tag, Term term, const float* missing, const float* tail,
                       kb::TensorRef<float, 2> y) {
  int row = blockIdx.x, i = threadIdx.x;
  float weighted = term.sign * term.values[i] * term.weights[row] + term.shift;
  y.at(row, i) = rows[row][i] + weighted + table[i] * offsets[row] + bias + (missing || rows[2] ? 1e6f : tail[i]);
}

__global__ void reverse(const int* x, int* y, int n) {
  extern __shared__ int staged[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = x[i];
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = staged[n - 1 - i];
}
