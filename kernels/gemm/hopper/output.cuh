// From sums to elements of D: alpha, beta, one rounding, and stores straight from registers.
#pragma once
#include "scheduler.cuh"
#include "wgmma.cuh"

namespace kb::hopper {

// Neighbours in one row.
template <class T> struct alignas(2 * sizeof(T)) Pair {
  T first, second;
};

// Where a thread's values lie in the first fragment of a band: this pair, and the one 8 rows below.
__device__ inline int fragment_row(int thread) { return thread % kWarpgroup / 32 * 16 + thread % 32 / 4; }
__device__ inline int fragment_column(int thread) { return thread % 4 * 2; }

template <class T, long long RowStride, long long ColumnStride, long long BatchStride> struct Matrix {
  static constexpr bool kAlignedPairs = ColumnStride == 1 && (RowStride | BatchStride | kN) % 2 == 0;
  T* data;

  __device__ T* at(int batch, int row, int column) const {
    return data + (batch * BatchStride + row * RowStride + column * ColumnStride);
  }
};

struct Output {
  Matrix<const ElementC, kStridesC.row, kStridesC.column, kStridesC.batch> c;
  Matrix<ElementD, kStridesD.row, kStridesD.column, kStridesD.batch> d;

  // `row` and `column` are within the tile.
  __device__ __forceinline__ Pair<ElementD> finish(Sum first, Sum second, Tile tile, int row, int column) const {
    Pair<ElementC> old{};
    if (kBeta != 0 && holds(tile, row, column)) {
      const ElementC* from = c.at(tile.batch, tile.row + row, tile.column + column);
      if constexpr (decltype(c)::kAlignedPairs) {
        old = *reinterpret_cast<const Pair<ElementC>*>(from);
      } else {
        old.first = from[0];
        if (holds(tile, row, column + 1)) old.second = from[kColumnStrideC];
      }
    }
    return round(scale(first, old.first), scale(second, old.second));
  }

  __device__ __forceinline__ void store(Sum first, Sum second, Tile tile, int row, int column) const {
    const Pair<ElementD> pair = finish(first, second, tile, row, column);
    if (!holds(tile, row, column)) return;
    ElementD* to = d.at(tile.batch, tile.row + row, tile.column + column);
    if constexpr (decltype(d)::kAlignedPairs) {
      *reinterpret_cast<Pair<ElementD>*>(to) = pair;
    } else {
      to[0] = pair.first;
      if (holds(tile, row, column + 1)) to[kColumnStrideD] = pair.second;
    }
  }

 private:
  using Scale = SCALE_TYPE;
  static constexpr long long kColumnStrideC = kStridesC.column, kColumnStrideD = kStridesD.column;

  __device__ __forceinline__ static bool holds(Tile tile, int row, int column) {
    return (kTileM % kBandRows == 0 || row < kTileM) && (kM % (kTileM * kClusterM) == 0 || tile.row + row < kM) &&
           (kN % (kTileN * kClusterN) == 0 || tile.column + column < kN);
  }

  __device__ __forceinline__ static Scale scale(Sum sum, ElementC old) {
    const Scale product = kAlpha == 1 ? Scale(sum) : Scale(kAlpha) * Scale(sum);
    if constexpr (kBeta == 0) return product;
    else return product + Scale(kBeta) * convert<Scale>(old);
  }

  template <class T> __device__ __forceinline__ static Pair<ElementD> round(T first, T second) {
    if constexpr (is_same<T, float> && (is_same<ElementD, bf16> || is_same<ElementD, f16>)) {
      return bit_cast<Pair<ElementD>>(is_same<ElementD, f16> ? round_to_f16_pair(first, second)
                                                             : round_to_bf16_pair(first, second));
    } else {
      return {convert<ElementD>(first), convert<ElementD>(second)};
    }
  }
};

}  // namespace kb::hopper
