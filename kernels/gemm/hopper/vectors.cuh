// A bias or scales: one value for each row or column, or for each block of them and each step of K.
#pragma once
#include "config.cuh"

namespace kb::hopper {

template <class T, long long BatchStride, long long Stride, long long StepStride, int Block> struct Vector {
  using Element = T;
  static constexpr bool kIsGiven = true;
  static constexpr int kBlock = Stride ? Block : 128;  // neighbours that are sure to have one value
  const T* data;
#if ANY_M
  long long step_stride;  // it may be m
#else
  static constexpr long long step_stride = StepStride;
#endif

  // Past the edge, where nothing is stored, they repeat the last.
  __device__ const T* of_row(Tile tile, int row, int step = 0) const {
    return at(tile.batch, source_row(min(tile.row + row, (kAnyM ? tile.end_row() : kM) - 1)), step);
  }
  __device__ const T* of_column(Tile tile, int column, int step = 0) const {
    return at(tile.batch, source_column(min(tile.column + column, (kAnyM ? tile.end_column() : kN) - 1)), step);
  }

 private:
  __device__ const T* at(int batch, unsigned line, int step) const {
    return data + (batch * BatchStride + line / Block * Stride + step * step_stride);
  }
};

struct Absent : Vector<float, 0, 0, 0, 1> {
  static constexpr bool kIsGiven = false;
};

using RowScale = ROW_SCALE;
using ColumnScale = COLUMN_SCALE;
using RowBias = ROW_BIAS;
using ColumnBias = COLUMN_BIAS;

struct Vectors {
  RowScale row_scale;
  ColumnScale column_scale;
  RowBias row_bias;
  ColumnBias column_bias;
};

// These two hold a tile's part of a vector for the epilogue. They load it before the tile is summed and leave it
// untouched until then, so that nothing waits for it.
template <class Source> class RowValues {
 public:
  __device__ __forceinline__ void load(Source source, Tile tile, int first_row) {
#pragma unroll
    for (int i = 0; i < 2 * kBands * Source::kIsGiven; ++i)
      values_[i] = *source.of_row(tile, first_row + i / 2 * kBandRows + fragment_row(threadIdx.x) + i % 2 * 8);
  }

  template <class To> __device__ __forceinline__ To get(int band, int half) const {
    return convert<To>(values_[2 * band + half]);
  }

 private:
  typename Source::Element values_[2 * kBands];
};

// A warp's lanes share the columns out, to spare registers.
template <class Source> class ColumnValues {
 public:
  __device__ __forceinline__ void load(Source source, Tile tile) {
#pragma unroll
    for (int i = 0; i < kCount * Source::kIsGiven; ++i) values_[i] = *source.of_column(tile, 32 * i + threadIdx.x % 32);
  }

  template <class To> __device__ __forceinline__ To get(int fragment, int second) const {
    const To own = convert<To>(values_[fragment / 4]);
    if constexpr (Source::kBlock > 1) return own;
    else return __shfl_sync(~0u, own, fragment % 4 * 8 + fragment_column(threadIdx.x) + second);
  }

 private:
  static constexpr int kCount = ceil_div(kTileN, 32);
  typename Source::Element values_[kCount];
};

}  // namespace kb::hopper
