// How a tile of C or D lies in shared memory: in boxes, each a band high and BoxColumns wide, with TMA's swizzle.
#pragma once
#include "config.cuh"
#include "ptx.cuh"

namespace kb::hopper {

// D has half the rows or half the columns of the sums, if they are gated.
constexpr int kRowsToOne = kGatedRows ? 2 : 1, kColumnsToOne = kGatedColumns ? 2 : 1;
constexpr int kPairsInFragment = 2 / kRowsToOne;  // that a thread has of each 8 columns of a band of D

template <int BoxColumns> struct BoxesOf {
  static constexpr int kElementBytes = sizeof(ElementD);
  static constexpr bool kTransposed = D_TRANSPOSED;  // lines run down the columns
  static constexpr int kRows = kBandRows / kRowsToOne, kColumns = BoxColumns, kTileColumns = kTileN / kColumnsToOne;
  static constexpr int kLines = kTransposed ? kColumns : kRows;
  static constexpr int kLineBytes = (kTransposed ? kRows : kColumns) * kElementBytes;
  static constexpr int kBytes = kLines * kLineBytes;
  static constexpr int kInBand = ceil_div(kTileColumns, kColumns), kCount = kBands * kInBand;  // of each consumer
  static constexpr int kPairs = kColumns / 8 * kPairsInFragment;

  __device__ static int row(int consumer, unsigned box) { return (consumer * kBands + box / kInBand) * kRows; }

  // A last box that would cross the tile's edge steps back, and has some columns a second time.
  __device__ static int column(unsigned box) { return smaller(box % kInBand * kColumns, kTileColumns - kColumns); }

  __device__ static Corner corner(Tile tile, int consumer, int box) {
    const int down = tile.row / kRowsToOne + row(consumer, box), across = tile.column / kColumnsToOne + column(box);
    return {kTransposed ? down : across, kTransposed ? across : down, tile.batch};
  }

  __device__ static unsigned offset(unsigned line, unsigned byte) {
    const unsigned start = line * kLineBytes, swizzle = (start >> 7 & (kLineBytes / 16 - 1)) << 4;
    return start + (byte ^ swizzle);
  }

  // For 16-bit elements: the line that this thread names to stmatrix or ldmatrix, for an even pair and the next.
  __device__ static unsigned matrix_offset(int pair) {
    const int warp_row = threadIdx.x % kWarpgroup / 32 * 16, lane = threadIdx.x % 16;
    const int column = pair / kPairsInFragment * 8;
    return kGatedRows    ? offset(column + lane, warp_row / kRowsToOne * 2)
           : kTransposed ? offset(column + lane % 8, (warp_row + lane / 8 * 8) * 2)
                         : offset(warp_row + lane, column * 2);
  }

  // For other elements.
  __device__ static unsigned pair_offset(int pair) {
    const int column = pair / 2 * 8 + fragment_column(threadIdx.x);
    return offset(fragment_row(threadIdx.x) + pair % 2 * 8, column * kElementBytes);
  }
};

// Neighbours in one row.
template <class T> struct alignas(2 * sizeof(T)) Pair {
  T first, second;
};

}  // namespace kb::hopper
