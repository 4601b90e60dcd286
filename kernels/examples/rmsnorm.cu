#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "block_reduce.cuh"

template <class T, int Count>
struct alignas(sizeof(T) * Count) Vector {
  T values[Count];
};

// One block a row, which stays in registers between its two uses.
template <class T, int Cols, int Threads>
__global__ void __launch_bounds__(Threads) rmsnorm(const T* x, const T* weight, T* y, float eps) {
  constexpr int kWidth = Cols * sizeof(T) % 16 == 0 ? 16 / sizeof(T) : 1;
  constexpr int kVectors = Cols / kWidth, kTurns = (kVectors + Threads - 1) / Threads;
  using V = Vector<T, kWidth>;
  const V* in = reinterpret_cast<const V*>(x) + size_t(blockIdx.x) * kVectors;
  V* out = reinterpret_cast<V*>(y) + size_t(blockIdx.x) * kVectors;

  V row[kTurns], weights[kTurns];
  float squares = 0;
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const int at = turn * Threads + threadIdx.x;
    if (at >= kVectors) break;
    row[turn] = in[at];
    weights[turn] = reinterpret_cast<const V*>(weight)[at];
    for (const T value : row[turn].values) squares += float(value) * float(value);
  }
  const float scale = rsqrtf(block_sum(squares) / Cols + eps);

#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const int at = turn * Threads + threadIdx.x;
    if (at >= kVectors) break;
    V result;
    for (int i = 0; i < kWidth; ++i) {
      result.values[i] = T(float(row[turn].values[i]) * scale * float(weights[turn].values[i]));
    }
    out[at] = result;
  }
}
