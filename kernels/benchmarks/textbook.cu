// Kernels with the usual faults of access. Each block of 256 threads has 1024 elements of x and of y.
#include <mma.h>

#define KERNEL(name) __global__ void name(const float* __restrict__ x, float* __restrict__ y)

__device__ int first() { return 1024 * blockIdx.x; }

template <class T, int COLUMNS>
__device__ void turn_tile(const float* x, float* y) {
  __shared__ T tile[32][COLUMNS];
  const int lane = threadIdx.x % 32;
  for (int row = threadIdx.x / 32; row < 32; row += 8) tile[row][lane] = x[first() + 32 * row + lane];
  __syncthreads();
  for (int column = threadIdx.x / 32; column < 32; column += 8) y[first() + 32 * column + lane] = tile[lane][column];
}

KERNEL(transpose) { turn_tile<float, 32>(x, y); }
KERNEL(transpose_padded) { turn_tile<float, 33>(x, y); }
KERNEL(transpose_f64) { turn_tile<double, 34>(x, y); }
KERNEL(transpose_f16) { turn_tile<__half, 32>(x, y); }

KERNEL(transpose_direct) {
  for (int at = threadIdx.x; at < 1024; at += 256) y[first() + at % 32 * 32 + at / 32] = x[first() + at];
}

KERNEL(array_of_structs) {
  const float* point = x + first() + 3 * threadIdx.x;
  y[first() + 2 * threadIdx.x] = point[0] * point[1] + point[2];
}

KERNEL(gather) {
  const int at = first() + threadIdx.x;
  y[at + 1] = x[first() + int(fabsf(x[at]) * 997) % 1024];
}

KERNEL(interleaved_sum) {
  __shared__ float sums[512];
  sums[threadIdx.x] = x[first() + threadIdx.x], sums[threadIdx.x + 256] = x[first() + threadIdx.x + 256];
  for (unsigned step = 1; step < 2 * blockDim.x; step *= 2) {
    __syncthreads();
    if (const unsigned at = 2 * step * threadIdx.x; at < 512) sums[at] += sums[at + step];
  }
  if (threadIdx.x == 0) y[first()] = sums[0];
}

KERNEL(histogram) {
  __shared__ int bins[256];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (int at = threadIdx.x; at < 1024; at += 256) atomicAdd(&bins[int(fabsf(x[first() + at]) * 997) % 256], at);
  __syncthreads();
  y[first() + threadIdx.x] = bins[threadIdx.x];
}

// ptxas makes one load of each thread's four.
KERNEL(runs_of_four) {
  __shared__ float values[1024];
  for (int at = threadIdx.x; at < 1024; at += 256) values[at] = x[first() + at];
  __syncthreads();
  float product = 1;
  for (int at = 0; at < 4; ++at) product *= values[4 * threadIdx.x + at];
  y[first() + threadIdx.x] = product;
}

KERNEL(product_by_rows) {
  __shared__ float a[16][32], b[16][32];
  for (int at = threadIdx.x; at < 512; at += 256) {
    a[at / 32][at % 32] = x[first() + at];
    b[at / 32][at % 32] = x[first() + 512 + at];
  }
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 32; ++k) sum += a[threadIdx.x / 16][k] * b[threadIdx.x % 16][k];
  y[first() + threadIdx.x] = sum;
}

KERNEL(wmma_unpadded) {
  using namespace nvcuda::wmma;
  alignas(32) __shared__ __half tile[16][64];
  for (int at = threadIdx.x; at < 1024; at += 256) tile[at / 64][at % 64] = x[first() + at];
  __syncthreads();
  if (const int warp = threadIdx.x / 32; warp < 4) {
    fragment<matrix_a, 16, 16, 16, __half, row_major> a;
    fragment<matrix_b, 16, 16, 16, __half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    fill_fragment(c, 0);
    load_matrix_sync(a, &tile[0][0], 64);
    load_matrix_sync(b, &tile[0][16 * warp], 64);
    mma_sync(c, a, b, c);
    store_matrix_sync(y + first() + 16 * warp, c, 64, mem_row_major);
  }
}

KERNEL(divergent) {
  float value = x[first() + threadIdx.x];
#pragma unroll 1
  for (int round = 0; round < threadIdx.x % 32 * 4; ++round) value = value * value - 0.5f;
  y[first() + threadIdx.x] = value;
}
