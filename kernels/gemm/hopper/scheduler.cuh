// Which tiles a block computes, and over which steps of K.
#pragma once
#include "config.cuh"

namespace kb::hopper {

struct Tile {
  int row, column, batch;
};

// The blocks that share loads work on one patch of kClusterM x kClusterN tiles. Without a split, they take every
// n-th patch until none is left. With one, each slice of each patch has blocks of its own.
class Scheduler {
 public:
  __device__ static int place_m() { return blockIdx.x % kClusterM; }
  __device__ static int place_n() { return blockIdx.x / kClusterM % kClusterN; }
  __device__ static int slice() { return blockIdx.x / kSharers % kSplit; }
  __device__ static int first_sharer_rank() { return kSplitInCluster ? slice() * kSharers : 0; }

  __device__ static int steps() { return slice_start(slice() + 1) - slice_start(slice()); }

  // Moves on to the next tile, if there is one. Every block has a first.
  __device__ bool advance() {
    patch_ += gridDim.x / kSharers;
    backwards_ = X_ZIGZAG && !backwards_;
    return !kOneTileEach && patch_ < kPatches;
  }

  // Every other tile runs through K backwards, and so starts on what the last one left in L2.
  __device__ int step_at(int turn) const { return slice_start(slice()) + (backwards_ ? steps() - 1 - turn : turn); }

  // Patches are walked down a group of rows, then across, and back through the next group.
  __device__ Tile tile() const {
    const unsigned batch = kBatch > 1 ? patch_ / (kRows * kColumns) : 0, index = patch_ - batch * (kRows * kColumns);
    const unsigned group = index / (kHeight * kColumns), within = index % (kHeight * kColumns);
    const bool is_short = kRows % kHeight && group == kRows / kHeight;
    const unsigned across = is_short ? within / kShortHeight : within / kHeight;
    const unsigned down = is_short ? within % kShortHeight : within % kHeight;
    const int row = group * kHeight + down, column = group % 2 ? kColumns - 1 - across : across;
    return {(row * kClusterM + place_m()) * kTileM, (column * kClusterN + place_n()) * kTileN, int(batch)};
  }

 private:
  static constexpr unsigned kRows = ceil_div(kM, kTileM * kClusterM), kColumns = ceil_div(kN, kTileN * kClusterN);
  static constexpr unsigned kPatches = kRows * kColumns * kBatch;
  static constexpr unsigned kHeight = smaller(kGroup, kRows);
  static constexpr unsigned kShortHeight = kRows % kHeight ? kRows % kHeight : kHeight;

  __device__ static int slice_start(int slice) { return slice * (kSteps / kSplit) + min(slice, kSteps % kSplit); }

  unsigned patch_ = blockIdx.x / (kSharers * kSplit);
  bool backwards_ = false;
};

}  // namespace kb::hopper
