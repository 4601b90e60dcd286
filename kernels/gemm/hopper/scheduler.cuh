// Which tiles a block computes, and over which steps of K.
#pragma once
#include "groups.cuh"

namespace kb::hopper {

// Each batch's steps of K, where they differ, as they do between the phases of a strided convolution.
template <int... Steps> struct StepsOf {
  static constexpr bool kVary = sizeof...(Steps) > 0;
  static_assert(!kVary || (kSplit == 1 && !kHasTails));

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
//   stream_k    As persistent, but the teams that the last wave would leave idle help: they take some tails of K off
//               each of its patches. The owners stay in step with each other, and so still share what they load in L2.
//               Helpers never wait and come first in the grid, so an owner never waits for a block yet to start.
class Scheduler {
 public:
  __device__ static int place_m() { return blockIdx.x % kClusterM; }
  __device__ static int place_n() { return blockIdx.x / kClusterM % kClusterN; }
  __device__ static int slice() { return kSlicesApart ? team() / teams_in_slice() : team() % kSplit; }
  __device__ static unsigned first_patch() { return kSlicesApart ? team() % teams_in_slice() : team() / kSplit; }
  __device__ static int first_sharer_rank() { return kSplitInCluster ? slice() * kSharers : 0; }

  __device__ explicit Scheduler(const Call& call) : call_(call) {
    if constexpr (kGroups > 0) find_grouped_tile();
  }

  // Only groups can leave a block without a first job.
  __device__ bool has_job() const { return kGroups == 0 || job_ < jobs(); }
  __device__ bool is_helping() const { return kHasTails && job_ >= patches(); }
  __device__ bool is_helped() const { return kHasTails && job_ - whole_patches() < helped_patches(); }
  __device__ int tails() const { return last_wave().tails; }  // of each patch that is helped
  __device__ unsigned tail() const { return is_helping() ? (job_ - patches()) / helped_patches() : 0; }
  __device__ unsigned helped_tile() const { return (patch() - whole_patches()) * kSharers + blockIdx.x % kSharers; }

  __device__ int steps() const { return kGroups > 0 && kHasTails ? grouped_steps_ : count_steps(); }

  // Every other tile runs through K backwards, and so starts on what the last one left in L2.
  __device__ int step_at(int turn) const {
    const int first = kGroups > 0 && kHasTails ? grouped_start_ : find_start();
    return first + (backwards_ ? steps() - 1 - turn : turn);
  }

  // Patches are walked down a group of rows, then across, and back through the next group.
  __device__ Tile tile() const {
    if constexpr (kGroups > 0) return grouped_tile_;
    const unsigned rows = call_.patch_rows, columns = call_.patch_columns, height = call_.group;
    const unsigned batch = kBatch > 1 ? patch() / patches_in_batch() : 0, index = patch() - batch * patches_in_batch();
    const unsigned group = index / (height * columns), within = index % (height * columns);
    const unsigned last_height = rows % height ? rows % height : height;
    const bool is_short = rows % height && group == rows / height;
    const unsigned across = is_short ? within / last_height : within / height;
    const unsigned down = is_short ? within % last_height : within % height;
    const int row = group * height + down, column = group % 2 ? columns - 1 - across : across;
    return {(row * kClusterM + place_m()) * kTileM, (column * kClusterN + place_n()) * kTileN, int(batch),
            kAnyM ? call_.m : 0};
  }

  // Moves on to the next job, if there is one.
  __device__ bool advance() {
    backwards_ = !backwards_;
    if constexpr (kHasTails) {
      if (is_helped()) return false;
      job_ += is_helping() ? call_.teams - helped_patches() : call_.teams;
    } else {
      job_ += gridDim.x / kSharers;
    }
    return kGroups > 0 ? find_grouped_tile() : (kHasTails || !kOneTileEach) && job_ < jobs();
  }

 private:
  // Neighbouring blocks run in one GPC, which merges their requests to L2, so they should have the same slice.
  static constexpr bool kSlicesApart = kSplit > 1 && !kSplitInCluster;

  __device__ static unsigned team() { return blockIdx.x / kSharers; }
  __device__ static unsigned teams_in_slice() { return (kAnyM ? gridDim.x / kSharers : TEAMS) / kSplit; }
  __device__ unsigned patches_in_batch() const { return call_.patch_rows * call_.patch_columns; }
  __device__ unsigned patches() const { return kGroups > 0 ? GroupTable::patches() : patches_in_batch() * kBatch; }
  __device__ unsigned jobs() const { return patches() + (kHasTails ? helped_patches() * tails() : 0); }

  __device__ LastWave last_wave() const {
    return kGroups > 0 ? GroupTable::last_wave() : LastWave{call_.whole_patches, call_.tails, call_.tail_steps};
  }
  __device__ unsigned whole_patches() const { return last_wave().whole_patches; }
  __device__ int tail_steps() const { return last_wave().tail_steps; }
  __device__ unsigned helped_patches() const { return kHasTails ? patches() - whole_patches() : 1; }
  __device__ int head_steps() const { return kSteps - tails() * tail_steps(); }

  __device__ static int slice_start(int slice) { return slice * (kSteps / kSplit) + min(slice, kSteps % kSplit); }
  __device__ unsigned patch() const {
    return is_helping() ? whole_patches() + (job_ - patches()) % helped_patches() : job_;
  }

  __device__ int find_start() const {
    return is_helping() ? head_steps() + tail() * tail_steps() : slice_start(slice());
  }
  __device__ int count_steps() const {
    if constexpr (BatchSteps::kVary) return BatchSteps::of(patch() / patches_in_batch());
    if (is_helping()) return tail_steps();
    return is_helped() ? head_steps() : slice_start(slice() + 1) - slice_start(slice());
  }

  __device__ bool find_grouped_tile() {
    if (!has_job()) return false;
    grouped_tile_ = GroupTable::tile(patch(), blockIdx.x % kSharers);
    if constexpr (kHasTails) grouped_steps_ = count_steps(), grouped_start_ = find_start();
    return true;
  }

  const Call& call_;
  // Jobs are the patches, and then the tails.
  unsigned job_ = kHasTails ? call_.teams - 1 - team() : first_patch();
  bool backwards_ = false;
  Tile grouped_tile_;  // these are kept, since they come from shared memory
  int grouped_steps_, grouped_start_;
};

}  // namespace kb::hopper
