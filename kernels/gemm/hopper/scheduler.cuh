// Which tiles a block computes, and over which steps of K.
#pragma once
#include "groups.cuh"

namespace kb::hopper {

// Each batch's steps of K, where they differ, as they do between the phases of a strided convolution.
template <int... Steps> struct StepsOf {
  static constexpr bool kVary = sizeof...(Steps) > 0;
  static_assert(!kVary || (kSplit == 1 && kTails == 0));

  __device__ static int of(int batch) {
    int steps = 0;
    ((steps = batch-- == 0 ? Steps : steps), ...);
    return steps;
  }
  static constexpr int fewest() {
    int least = kSteps;
    ((least = smaller(least, Steps)), ...);
    return least;
  }
};
using BatchSteps = StepsOf<BATCH_STEPS>;

// The blocks that share loads form a team, which works on one patch of kClusterM x kClusterN tiles at a time.
//   persistent  A team takes every n-th patch until none is left.
//   split       Each slice of K of each patch has a team of its own.
//   stream_k    As persistent, but the teams that the last wave would leave idle help: they take kTails tails of K off
//               each of its patches. The owners stay in step with each other, and so still share what they load in L2.
//               Helpers never wait and come first in the grid, so an owner never waits for a block yet to start.
class Scheduler {
 public:
  static constexpr unsigned kRows = ceil_div(kM, kTileM * kClusterM), kColumns = ceil_div(kN, kTileN * kClusterN);
  static constexpr unsigned kPatches = kRows * kColumns * kBatch;

  __device__ static int place_m() { return blockIdx.x % kClusterM; }
  __device__ static int place_n() { return blockIdx.x / kClusterM % kClusterN; }
  __device__ static int slice() { return blockIdx.x / kSharers % kSplit; }
  __device__ static int first_sharer_rank() { return kSplitInCluster ? slice() * kSharers : 0; }

  __device__ Scheduler() {
    if constexpr (kGroups > 0) find_grouped_tile();
  }

  // Only groups can leave a block without a first job.
  __device__ bool has_job() const { return kGroups == 0 || job_ < GroupTable::patches(); }
  __device__ bool is_helping() const { return kTails > 0 && job_ >= kPatches; }
  __device__ bool is_helped() const { return kTails > 0 && job_ - kWholePatches < kHelpedPatches; }
  __device__ unsigned tail() const { return is_helping() ? (job_ - kPatches) / kHelpedPatches : 0; }
  __device__ unsigned helped_tile() const { return (patch() - kWholePatches) * kSharers + blockIdx.x % kSharers; }

  __device__ int steps() const {
    if constexpr (BatchSteps::kVary) return BatchSteps::of(patch() / (kRows * kColumns));
    return is_helping() ? kTailSteps : is_helped() ? kHeadSteps : slice_start(slice() + 1) - slice_start(slice());
  }

  // Every other tile runs through K backwards, and so starts on what the last one left in L2.
  __device__ int step_at(int turn) const {
    const int first = is_helping() ? kHeadSteps + tail() * kTailSteps : slice_start(slice());
    return first + (backwards_ ? steps() - 1 - turn : turn);
  }

  // Patches are walked down a group of rows, then across, and back through the next group.
  __device__ Tile tile() const {
    if constexpr (kGroups > 0) return grouped_tile_;
    const unsigned batch = kBatch > 1 ? patch() / (kRows * kColumns) : 0, index = patch() - batch * (kRows * kColumns);
    const unsigned group = index / (kGroup * kColumns), within = index % (kGroup * kColumns);
    const bool is_short = kRows % kGroup && group == kRows / kGroup;
    const unsigned across = is_short ? within / kLastGroup : within / kGroup;
    const unsigned down = is_short ? within % kLastGroup : within % kGroup;
    const int row = group * kGroup + down, column = group % 2 ? kColumns - 1 - across : across;
    return {(row * kClusterM + place_m()) * kTileM, (column * kClusterN + place_n()) * kTileN, int(batch)};
  }

  // Moves on to the next job, if there is one.
  __device__ bool advance() {
    backwards_ = !backwards_;
    if constexpr (kTails > 0) {
      if (is_helped()) return false;
      job_ += is_helping() ? kHelpers : kTeams;
      return job_ < kPatches + kHelpedPatches * kTails;
    } else {
      job_ += gridDim.x / kSharers;
      return kGroups > 0 ? find_grouped_tile() : !kOneTileEach && job_ < kPatches;
    }
  }

 private:
  static constexpr unsigned kLastGroup = kRows % kGroup ? kRows % kGroup : kGroup;
  static constexpr unsigned kWholePatches = kPatches / kTeams * kTeams;
  static constexpr unsigned kHelpedPatches = kTails > 0 ? kPatches - kWholePatches : 1;
  static constexpr unsigned kHelpers = kTeams - kHelpedPatches;
  static constexpr int kHeadSteps = kSteps - kTails * kTailSteps;

  __device__ static int slice_start(int slice) { return slice * (kSteps / kSplit) + min(slice, kSteps % kSplit); }
  __device__ unsigned patch() const { return is_helping() ? kWholePatches + (job_ - kPatches) % kHelpedPatches : job_; }

  __device__ bool find_grouped_tile() {
    if (!has_job()) return false;
    grouped_tile_ = GroupTable::tile(job_, blockIdx.x % kSharers);
    return true;
  }

  // Jobs are the patches, and then the tails.
  unsigned job_ = kTails > 0 ? kTeams - 1 - blockIdx.x / kSharers : blockIdx.x / (kSharers * kSplit);
  bool backwards_ = false;
  Tile grouped_tile_;
};

}  // namespace kb::hopper
