// The tiles of a grouped GEMM. Every block makes a table of them from the offsets as it starts.
#pragma once
#include "config.cuh"

namespace kb::hopper {

constexpr int kBarrierBytes = 512;

// How the stream_k schedule shares out the last wave, which only the offsets decide. The fields are those of a Call.
struct alignas(16) LastWave {
  unsigned whole_patches;
  int tails, tail_steps;

  // By the rule of Variant.tails, with at most TAILS. A tail must be worth what its owner pays to collect it.
  __device__ static LastWave of(unsigned patches, unsigned teams) {
    const unsigned helped = patches % teams, helpers = teams - helped;
    const int tails = min(max(helpers / max(helped, 1u), 1u), TAILS), each = ceil_div(helped * tails, helpers);
    const int steps = (kSteps - each * HAND_OVER_STEPS) / (each + tails);
    return 2 * steps < HAND_OVER_STEPS ? LastWave{patches, 0, 0} : LastWave{patches - helped, tails, steps};
  }
};

class GroupTable {
  struct alignas(8) Start {
    int line, strip;  // a strip is the tiles that cover the same lines of the ragged axis
  };

 public:
  static constexpr int kBytes = kGroups ? sizeof(LastWave) + sizeof(Start) * (kGroups + 1) : 0;

  // One warp calls this. Offsets that fall or pass the end are held in bounds.
  __device__ static void fill(const int* offsets, int m) {
    constexpr int kEach = ceil_div(kGroups + 1, 32);
    const int lane = threadIdx.x % 32, first = lane * kEach;
    int lines[kEach + 1], strips[kEach + 1] = {};
#pragma unroll
    for (int i = 0; i <= kEach; ++i)
      lines[i] = first + i > 0 ? min(max(offsets[min(first + i, kGroups) - 1], 0), m) : 0;
#pragma unroll
    for (int i = 0; i < kEach; ++i) strips[i + 1] = strips[i] + ceil_div(max(lines[i + 1] - lines[i], 0), kRaggedTile);
    int through = strips[kEach];
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const int below = __shfl_up_sync(~0u, through, distance);
      if (lane >= distance) through += below;
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i)
      if (first + i <= kGroups) starts()[first + i] = {lines[i], through - strips[kEach] + strips[i]};
    if (kHasTails && lane == 31) last_wave() = LastWave::of(through * kAcross, gridDim.x / kSharers);
  }

  __device__ static LastWave& last_wave() { return *reinterpret_cast<LastWave*>(shared_memory + kBarrierBytes); }

  __device__ static unsigned patches() { return starts()[kGroups].strip * kAcross; }

  // A group's patches are walked down kGroup strips, which share the group's matrix in L2, and then across.
  __device__ static Tile tile(unsigned patch, int place) {
    const int group = group_of(patch / kAcross);
    const Start start = starts()[group], next = starts()[group + 1];
    const unsigned strips = next.strip - start.strip, index = patch - start.strip * kAcross;
    const unsigned first = index / (kGroup * kAcross) * kGroup, within = index % (kGroup * kAcross);
    const unsigned height = min(kGroup, strips - first), across = within / height;
    // Where a narrower tile is quicker, a group's tiles are made alike.
    const int even = round_up((next.line - start.line + strips - 1) / strips, kWidthStep);
    const int size = kWidthStep < kTileN ? even : kRaggedTile;
    const int line = start.line + (first + within - across * height) * size, end = min(line + size, next.line);
    const int other = (across * kSharers + place) * kOtherTile;
    return {kSwapped ? other : line, kSwapped ? line : other, group, end};
  }

 private:
  static constexpr unsigned kGroup = GROUP;
  static constexpr int kRaggedTile = kSwapped ? kTileN : kTileM, kOtherTile = kSwapped ? kTileM : kTileN;
  static constexpr unsigned kAcross = ceil_div(kSwapped ? kM : kN, kOtherTile * kSharers);

  __device__ static Start* starts() { return reinterpret_cast<Start*>(&last_wave() + 1); }

  // The last that starts at or before the strip, and so not an empty one.
  __device__ static int group_of(int strip) {
    int group = 0;
#pragma unroll
    for (int left = kGroups; left > 1; left -= left / 2)
      if (starts()[group + left / 2].strip <= strip) group += left / 2;
    return group;
  }
};

}  // namespace kb::hopper
