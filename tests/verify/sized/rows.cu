// Row by row, with a fault of a chosen kind in one chosen row.
#include <cuda_bf16.h>

template <class T>
__global__ void rows(int how, int bad_row, float error, int cols, const T* x, T* y, float* sums) {
  const int row = blockIdx.x;
  const bool is_bad = row == bad_row;
  float sum = 0;
  for (int c = threadIdx.x; c < cols; c += 32) sum += float(x[row * cols + c]);
  for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x == 0) sums[row] = sum;
  for (int c = threadIdx.x; c < cols; c += 32) {
    const float value = x[row * cols + c];
    const float result = how == 2 ? value * sinf(row * 1234.567f) : value - sum / cols;
    y[row * cols + c] = result + (is_bad && c == 5 ? error : 0) + (is_bad && how == 3 && sum < -1.5f * cols);
  }
}
