// A warp's share of gemv's sums, by the plain cores or by the tensor cores. The warps take turns along k.
//
// Both have `add_up(vector_at, line_at, runs, sums)`. The first two give where a vector and a line start, and `sums`
// gets that of each vector with each line, vector by vector.
#pragma once

#include <kernelbed/mma.cuh>

#include "simt_warp.cuh"

namespace kb::tiled {

template <class T>
using RunOf = Packed<T, 16 / sizeof(T)>;

// The matrix is read once, so it passes by the L1, where the vectors stay.
template <class Run>
__device__ inline Run load_once(const Run* from) {
  uint4 words;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w) : "l"(from));
  return bit_cast<Run>(words);
}

template <class T>
__device__ inline T from_lane_across(T value, int distance) {
  auto words = bit_cast<Packed<u32, sizeof(T) / 4>>(value);
#pragma unroll
  for (u32& word : words.units) word = __shfl_xor_sync(~0u, word, distance);
  return bit_cast<T>(words);
}

// Adds each of the sums over the warp, and returns number lane / (32 / kCount). Lanes halve their share at each
// exchange, which takes about one shuffle for a sum, and not five.
template <int kCount, int kDistance = 16, class Sum>
__device__ __forceinline__ Sum add_over_warp(Sum* sums) {
  if constexpr (kDistance == 0) {
    return sums[0];
  } else if constexpr (kCount == 1) {
    sums[0] += from_lane_across(sums[0], kDistance);
    return add_over_warp<1, kDistance / 2>(sums);
  } else {
    const bool keeps_upper = threadIdx.x & kDistance;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      const Sum lower = sums[i], upper = sums[i + kCount / 2];
      sums[i] = keeps_upper ? upper : lower;
      sums[i] += from_lane_across(keeps_upper ? lower : upper, kDistance);
    }
    return add_over_warp<kCount / 2, kDistance / 2>(sums);
  }
}

// Each lane takes one run of every line and every vector.
template <class Element, class Sum_, int kVectors_, int kLines_, int kWarps_>
struct SimtGemvWarp {
  using Sum = Sum_;
  using Run = RunOf<Element>;
  static constexpr int kVectors = kVectors_, kLines = kLines_, kWarps = kWarps_, kSums = kVectors * kLines;
  static_assert(32 % kSums == 0);

  template <class VectorAt, class LineAt>
  static __device__ __forceinline__ void add_up(VectorAt vector_at, LineAt line_at, unsigned runs, Sum* of_warp) {
    const Run *line_starts[kLines], *vector_starts[kVectors];
#pragma unroll
    for (int i = 0; i < kLines; ++i) line_starts[i] = line_at(i);
#pragma unroll
    for (int i = 0; i < kVectors; ++i) vector_starts[i] = vector_at(i);

    Sum sums[kSums] = {};
#pragma unroll 1
    for (unsigned run = threadIdx.x; run < runs; run += 32 * kWarps) {
      Run lines[kLines], factors[kVectors];
#pragma unroll
      for (int i = 0; i < kLines; ++i) lines[i] = load_once(line_starts[i] + run);
#pragma unroll
      for (int i = 0; i < kVectors; ++i) factors[i] = vector_starts[i][run];
#pragma unroll
      for (int e = 0; e < 16 / sizeof(Element); ++e) {
#pragma unroll
        for (int i = 0; i < kSums; ++i) {
          const Sum factor = convert<Sum>(factors[i / kLines].get(e));
          sums[i] = Fma<Sum>::multiply_add(factor, convert<Sum>(lines[i % kLines].get(e)), sums[i]);
        }
      }
    }
    const Sum own = add_over_warp<kSums>(sums);
    if (threadIdx.x % (32 / kSums) == 0) of_warp[threadIdx.x % 32 / (32 / kSums)] = own;
  }
};

// For 16-bit elements. A sum does not depend on the order of k, so runs go into mma.sync's fragments just as they are
// loaded. A fragment's row has 4 runs, and loads are slow unless they take whole lines of the L1. So kPieces rows
// share a vector, and as many columns a line, each with its own piece of k. Only sums of the same piece are kept.
template <class Element, int kVectors_, int kLines_, int kWarps_, int kPieces>
struct TensorOpGemvWarp {
  using Sum = f32;
  using Run = RunOf<Element>;
  static constexpr int kVectors = kVectors_, kLines = kLines_, kWarps = kWarps_;
  static constexpr int kInBlock = 8 / kPieces, kHigh = kVectors / kInBlock, kWide = kLines / kInBlock;  // see mma.cuh
  static constexpr int kInstructions = (kHigh + 1) / 2, kTurnRuns = 4 * kPieces, kTurnsAtOnce = 8 / kPieces;
  static_assert(kVectors % kInBlock == 0 && kLines % kInBlock == 0);

  template <class VectorAt, class LineAt>
  static __device__ __forceinline__ void add_up(VectorAt vector_at, LineAt line_at, unsigned runs, Sum* of_warp) {
    const unsigned own_run = threadIdx.x / 32 * 32 + threadIdx.x % kTurnRuns;
    const unsigned in_block = threadIdx.x % 32 / kTurnRuns;
    const Run *line_starts[kWide], *vector_starts[kHigh];
#pragma unroll
    for (int i = 0; i < kWide; ++i) line_starts[i] = line_at(i * kInBlock + in_block) + own_run;
#pragma unroll
    for (int i = 0; i < kHigh; ++i) vector_starts[i] = vector_at(i * kInBlock + in_block) + own_run;

    Sum sums[kWide][4 * kInstructions] = {};
#pragma unroll 1
    for (unsigned first = 0; first < runs; first += 32 * kWarps) {
      Run lines[kTurnsAtOnce][kWide] = {}, factors[kTurnsAtOnce][2 * kInstructions] = {};
      const int left = runs - first - own_run;
#pragma unroll
      for (int i = 0; i < kWide; ++i)
#pragma unroll
        for (int turn = 0; turn < kTurnsAtOnce; ++turn)
          if (turn * kTurnRuns < left) lines[turn][i] = load_once(line_starts[i] + first + turn * kTurnRuns);
#pragma unroll
      for (int i = 0; i < kHigh; ++i)
#pragma unroll
        for (int turn = 0; turn < kTurnsAtOnce; ++turn)
          if (turn * kTurnRuns < left) factors[turn][i] = (vector_starts[i] + first)[turn * kTurnRuns];
#pragma unroll
      for (int turn = 0; turn < kTurnsAtOnce; ++turn)
#pragma unroll
        for (int i = 0; i < kWide; ++i) multiply_add(sums[i], factors[turn], lines[turn][i]);
    }
    keep_diagonal(sums, of_warp);
  }

 private:
  static __device__ __forceinline__ void multiply_add(Sum* sums, const Run* factors, const Run& line) {
#pragma unroll
    for (int i = 0; i < kInstructions; ++i)
#pragma unroll
      for (int word = 0; word < 4; word += 2) {
        const u32 *upper = factors[2 * i].units + word, *lower = factors[2 * i + 1].units + word;
        const u32 a[] = {upper[0], lower[0], upper[1], lower[1]};
        Mma<Element, Element, f32, 16, 16>::multiply_add(sums + 4 * i, a, line.units + word);
      }
  }

  // The next piece's sum is one row down and one column along, and a lane holds two columns.
  static __device__ __forceinline__ void keep_diagonal(const Sum (&sums)[kWide][4 * kInstructions], Sum* of_warp) {
    const unsigned row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
#pragma unroll
    for (int across = 0; across < kWide; ++across)
#pragma unroll
      for (int down = 0; down < kHigh; ++down) {
        Sum sum = row % 2 ? sums[across][2 * down + 1] : sums[across][2 * down];
#pragma unroll
        for (int apart = 1; apart < kPieces; apart *= 2) sum += from_lane_across(sum, 4 * apart + apart / 2);
        if (row % kPieces == 0 && column % kPieces == 0)
          of_warp[(down * kInBlock + row / kPieces) * kLines + across * kInBlock + column / kPieces] = sum;
      }
  }
};

}  // namespace kb::tiled
