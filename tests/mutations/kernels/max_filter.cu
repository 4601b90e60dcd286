// The greatest of each pixel's 3 x 3 neighbours, from a tile with a halo.
#include "form.cuh"

constexpr int kSide = 8, kWithHalo = kSide + 2;

__global__ void max_filter(int rows, int cols, const float* x, float* y) {
  __shared__ float tile[kWithHalo][kWithHalo];
  const int top = blockIdx.y * kSide - 1, left = blockIdx.x * kSide - 1;
  for (int i = threadIdx.y * kSide + threadIdx.x; i < kWithHalo * kWithHalo; i += kSide * kSide) {
    const int r = top + i / kWithHalo, c = left + i % kWithHalo;
    const bool is_inside = r >= 0 && r < rows && c >= 0 && c < cols;
    float& cell = tile[i / kWithHalo][i % kWithHalo];
    if (IS(right_edges_repeated)) cell = x[min(max(r, 0), rows - 1) * cols + min(max(c, 0), cols - 1)];
    else if (is_inside) cell = x[r * cols + c];
    else if (!IS(wrong_halo_left_unwritten)) cell = IS(wrong_padded_with_zeros) ? 0 : -INFINITY;
  }
  __syncthreads();
  const int r = top + 1 + threadIdx.y, c = left + 1 + threadIdx.x;
  float greatest = -INFINITY;
  for (int i = 0; i < 9; ++i) greatest = fmaxf(greatest, tile[threadIdx.y + i / 3][threadIdx.x + i % 3]);
  if (r < rows && c < cols) y[r * cols + c] = greatest;
}
