// Flash attention. A warp keeps 16 queries and their running softmax in registers, while the block streams tiles of
// keys and values through shared memory. kernelbed/mma.cuh says which elements of a fragment a lane holds.
#include <kernelbed/async_copy.cuh>
#include <kernelbed/mma.cuh>

using kb::f16;
using kb::u32;
using Mma = kb::Mma<f16, f16, float, 16, 16>;

constexpr int kTile = 64;  // keys in a step, and queries in a block
constexpr int kThreads = kTile / 16 * 32;

// Rows are padded by 16 bytes, so that the eight of an ldmatrix fall in different banks.
template <int Dim>
struct Stage {
  f16 keys[kTile][Dim + 8], values[kTile][Dim + 8];
};

__device__ inline u32 pair(float low, float high) { return f16(low).bits | u32(f16(high).bits) << 16; }

// Over the four lanes that share a row.
template <class Combine>
__device__ float across_row(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(~0u, value, 1));
  return combine(value, __shfl_xor_sync(~0u, value, 2));
}

template <int Dim>
__device__ void fetch(kb::AsyncCopies& copies, Stage<Dim>& stage, const f16* k, const f16* v, int first, int length) {
  for (int piece = threadIdx.x; piece < kTile * Dim / 8; piece += kThreads) {
    const int row = piece / (Dim / 8), column = piece % (Dim / 8) * 8;
    const bool inside = first + row < length;
    const int at = inside ? (first + row) * Dim + column : 0;
    copies.start<16>(&stage.keys[row][column], k + at, inside);
    copies.start<16>(&stage.values[row][column], v + at, inside);
  }
  copies.commit();
}

template <int Dim, bool Causal>
__global__ void __launch_bounds__(kThreads) attention(const f16* q, const f16* k, const f16* v, f16* o, int length) {
  static_assert(Dim % 16 == 0, "dim must be a multiple of 16");
  extern __shared__ uint4 shared[];
  Stage<Dim>* stages = reinterpret_cast<Stage<Dim>*>(shared);
  const size_t head = size_t(blockIdx.x) * length * Dim;
  q += head, k += head, v += head, o += head;

  const int tile = gridDim.y - 1 - blockIdx.y;  // under a causal mask the last has most to do, so it starts first
  const int lane = threadIdx.x % 32, column = lane % 4 * 2;
  const int top = tile * kTile + threadIdx.x / 32 * 16 + lane / 4;  // this lane's queries are top and top + 8
  const int steps = Causal ? tile + 1 : gridDim.y;
  kb::AsyncCopies copies;
  fetch(copies, stages[0], k, v, 0, length);

  u32 queries[Dim / 16][4];
#pragma unroll
  for (int i = 0; i < Dim / 4; ++i) {
    const int row = min(top + i % 2 * 8, length - 1);
    queries[i / 4][i % 4] = *reinterpret_cast<const u32*>(q + row * Dim + i / 2 * 8 + column);
  }

  const float scale = 1.44269504f * rsqrtf(Dim);  // for exp2
  float out[Dim / 8][4] = {}, largest[2] = {-INFINITY, -INFINITY}, total[2] = {};
  for (int step = 0; step < steps; ++step) {
    copies.wait<0>();
    __syncthreads();  // this stage has landed, and no warp still reads the other
    if (step + 1 < steps) fetch(copies, stages[(step + 1) % 2], k, v, (step + 1) * kTile, length);
    const Stage<Dim>& stage = stages[step % 2];

    float scores[kTile / 8][4] = {};
#pragma unroll
    for (int d = 0; d < Dim / 16; ++d) {
#pragma unroll
      for (int n = 0; n < kTile / 16; ++n) {
        u32 keys[4];
        kb::ldmatrix<4, false>(keys, &stage.keys[16 * n + lane / 16 * 8 + lane % 8][16 * d + lane / 8 % 2 * 8]);
        Mma::multiply_add(scores[2 * n], queries[d], keys);
        Mma::multiply_add(scores[2 * n + 1], queries[d], keys + 2);
      }
    }
    if (step == steps - 1) {
#pragma unroll
      for (int i = 0; i < kTile / 2; ++i) {
        const int key = step * kTile + i / 4 * 8 + column + i % 2;
        if (key >= length || (Causal && key > top + i / 2 % 2 * 8)) scores[i / 4][i % 4] = -INFINITY;
      }
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float most = largest[half];
      for (const auto& four : scores) most = fmaxf(most, fmaxf(four[2 * half], four[2 * half + 1]));
      most = across_row(most, [](float a, float b) { return fmaxf(a, b); });
      const float shrink = exp2f((largest[half] - most) * scale);
      largest[half] = most;
      total[half] *= shrink;
      for (int i = 2 * half; i < 2 * half + 2; ++i) {
        for (auto& four : out) four[i] *= shrink;
        for (auto& four : scores) total[half] += four[i] = exp2f((four[i] - most) * scale);
      }
    }

#pragma unroll
    for (int n = 0; n < kTile / 16; ++n) {
      const float *left = scores[2 * n], *right = scores[2 * n + 1];
      const u32 weights[4] = {pair(left[0], left[1]), pair(left[2], left[3]), pair(right[0], right[1]),
                              pair(right[2], right[3])};
#pragma unroll
      for (int d = 0; d < Dim / 16; ++d) {
        u32 values[4];
        kb::ldmatrix<4, true>(values, &stage.values[16 * n + lane % 16][16 * d + lane / 16 * 8]);
        Mma::multiply_add(out[2 * d], weights, values);
        Mma::multiply_add(out[2 * d + 1], weights, values + 2);
      }
    }
  }

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float share = 1 / across_row(total[half], [](float a, float b) { return a + b; });
    const int row = top + 8 * half;
    if (row >= length) continue;
#pragma unroll
    for (int d = 0; d < Dim / 8; ++d) {
      const float* sums = out[d] + 2 * half;
      *reinterpret_cast<u32*>(o + row * Dim + 8 * d + column) = pair(sums[0] * share, sums[1] * share);
    }
  }
}
