// Scales that change with each step of K. A warp copies them into the step's stage, whatever their strides.
#pragma once
#include "ptx.cuh"
#include "vectors.cuh"

namespace kb::hopper {

constexpr bool kBlockScaled = BLOCK_SCALED;

// In a stage there is one for each row, and then one for each run of columns that no tile has a block's edge within.
class BlockScales {
  static constexpr int kRun = SCALE_RUN, kWays = kGatedColumns && kRun > 1 ? 2 : 1;  // a gate's run, and a value's
  static constexpr int kRows = kConsumers * kBands * kBandRows, kRuns = kTileN / kRun;
  static constexpr bool kHalvesAlike = RowScale::kBlock > 1 && kTileM % 16 == 0 && !kGatedRows;
  static_assert(!kBlockScaled || (kPromote && kTileK == 128 && (kRun == 1 || kRun % 8 == 0)));

 public:
  static constexpr int kBytes = kBlockScaled ? round_up(4 * (kRows + kRuns), 1024) : 0;

  __device__ static void load(SharedAddress to, const Vectors& from, Tile tile, int step) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int row = 0; row < kRows; row += 32)
      copy_word(to + 4 * (row + lane), from.row_scale.of_row(tile, row + lane, step));
#pragma unroll
    for (int first = 0; first < kRuns; first += 32) {
      const int run = first + lane, column = run / kWays * kWays * kRun + run % kWays * 8;
      if (run < kRuns) copy_word(to + 4 * (kRows + run), from.column_scale.of_column(tile, column, step));
    }
  }

  // All of a thread's, so that the stage can be released before they are used.
  template <int Width> __device__ __forceinline__ void read(const char* from, int first_row) {
    const float* scales = reinterpret_cast<const float*>(from);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      const float* upper = scales + first_row + band * kBandRows + fragment_row(threadIdx.x);
      rows_[band][0] = upper[0], rows_[band][1] = upper[kHalvesAlike ? 0 : 8];
    }
    if constexpr (kRun > 1) {
#pragma unroll
      for (int run = 0; run < kRuns; ++run) columns_[run] = scales[kRows + run];
    } else {
#pragma unroll
      for (int fragment = 0; fragment < Width / 8; ++fragment) {
        const float2 pair = reinterpret_cast<const float2*>(scales + kRows + 8 * fragment)[threadIdx.x % 4];
        columns_[2 * fragment] = pair.x, columns_[2 * fragment + 1] = pair.y;
      }
    }
  }

  // Of one of a band's registers.
  __device__ __forceinline__ float of(int band, int index) const {
    const int fragment = index / 4;
    const int run = kRun > 1 ? fragment / kWays * 8 / kRun * kWays + fragment % kWays : 2 * fragment + index % 2;
    return rows_[band][index / 2 % 2] * columns_[run];
  }

 private:
  float rows_[kBands][2], columns_[kRun > 1 ? kRuns : 2 * kFragments];
};

}  // namespace kb::hopper
