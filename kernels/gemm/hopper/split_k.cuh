// Adds up partial sums of K within the launch. They are always added in the same order, so results repeat exactly.
#pragma once
#include "mma.cuh"

namespace kb::hopper {

// A tile's partial sums lie fragment by fragment, and thread by thread within a fragment.
constexpr int kTileFragments = kBands * kFragments;
constexpr int kPartialSize = kTileFragments * kConsumerThreads;

__device__ inline int partial_index(int fragment) { return fragment * kConsumerThreads + threadIdx.x; }

// After a split, the slices take turns to own the tile's pieces, which are as wide as the epilogue stores them.
constexpr int kPieceFragments = (BOX_COLUMNS ? BOX_COLUMNS / 8 : 1) * (kGatedColumns ? 2 : 1);
__host__ __device__ constexpr int owner_of(int fragment) { return fragment / kPieceFragments % kSplit; }
__device__ inline bool owns(int fragment) { return owner_of(fragment) == Scheduler::slice(); }

// The slices are blocks of one cluster, and their sums overwrite the stages.
struct ClusterExchange {
  __device__ ClusterExchange(Fragment*, unsigned*) {}

  __device__ Fragment* open() const {
    sync_consumers();
    return mine();
  }
  __device__ void meet() const {
    cluster_arrive_and_publish();
    cluster_wait();
  }
  __device__ const Fragment* slice(int index) const {
    return in_block(mine(), index * kSharers + blockIdx.x % kSharers);
  }
  // This block's shared memory must outlive the others' reads, and only a release orders those before the arrival.
  __device__ void finish_reading() const { cluster_arrive_and_publish(); }
  __device__ void leave() const { cluster_wait(); }
  __device__ static Fragment* mine() { return reinterpret_cast<Fragment*>(shared_memory + kStagesOffset); }
};

// The slices meet in global memory, so the launch is cooperative: every block is on the device at once.
struct WorkspaceExchange {
  Fragment* partials;
  unsigned* counter;  // counts each slice twice, as it arrives and as it leaves, and so ends at zero

  __device__ WorkspaceExchange(Fragment* all_partials, unsigned* counters) {
    const int tile = Scheduler::first_patch() * kSharers + blockIdx.x % kSharers;
    partials = all_partials + tile * kSplit * kPartialSize;
    counter = counters + tile;
    if (threadIdx.x == 0) prefetch_to_l2(counter);
  }

  __device__ Fragment* open() const { return partials + Scheduler::slice() * kPartialSize; }
  __device__ void meet() const {
    sync_consumers();
    if (threadIdx.x == 0) {
      count_and_publish(counter, 2 * kSplit - 1);
      while (load_acquire(counter) < kSplit) {}
      atomicInc(counter, 2 * kSplit - 1);
    }
    sync_consumers();
  }
  __device__ const Fragment* slice(int index) const { return partials + index * kPartialSize; }
  __device__ void finish_reading() const {}
  __device__ void leave() const {}
};

// Leaves the whole sum of each piece in the registers of its owner.
template <class Exchange> __device__ __forceinline__ void add_slices(Accumulator& sums, const Exchange& exchange) {
  Fragment* mine = exchange.open();
#pragma unroll
  for (int i = 0; i < kTileFragments; ++i)
    if (!owns(i)) mine[partial_index(i)] = sums.fragment(i);
  exchange.meet();

  constexpr int kOwners = smaller(kSplit, kTileFragments / kPieceFragments);
  constexpr int kSlicesAtOnce = ceil_div(16 * kOwners, kTileFragments);
#pragma unroll
  for (int owner = 0; owner < kOwners; ++owner) {
    if (owner != Scheduler::slice()) continue;
#pragma unroll kSlicesAtOnce
    for (int other = 0; other < kSplit - 1; ++other) {
      const Fragment* theirs = exchange.slice(other + (other >= owner));
#pragma unroll
      for (int i = 0; i < kTileFragments; ++i)
        if (owner_of(i) == owner) sums.add(i, theirs[partial_index(i)]);
    }
  }
  exchange.finish_reading();
}

// The tails of the stream_k schedule. Each warp hands its sums to the same warp of the tile's owner.
struct Tails {
  Fragment* partials;
  unsigned* counters;

  __device__ __forceinline__ void hand_over(const Accumulator& sums, const Scheduler& scheduler) const {
    Fragment* tail = partials + (scheduler.helped_tile() * scheduler.tails() + scheduler.tail()) * kPartialSize;
#pragma unroll
    for (int i = 0; i < kTileFragments; ++i) tail[partial_index(i)] = sums.fragment(i);
    __syncwarp();
    if (threadIdx.x % 32 == 0) count_and_publish(counter(scheduler), scheduler.tails());
  }

  __device__ __forceinline__ void collect(Accumulator& sums, const Scheduler& scheduler) const {
    const int tails = scheduler.tails();
    while (__any_sync(~0u, load_acquire(counter(scheduler)) < tails)) {}  // uniform, like the loop around it
    __syncwarp();
    if (threadIdx.x % 32 == 0) *counter(scheduler) = 0;
    const Fragment* tail = partials + scheduler.helped_tile() * tails * kPartialSize;
    constexpr int kTailsAtOnce = ceil_div(16, kTileFragments);
#pragma unroll kTailsAtOnce
    for (int turn = 0; turn < tails; ++turn, tail += kPartialSize)
#pragma unroll
      for (int i = 0; i < kTileFragments; ++i) sums.add(i, tail[partial_index(i)]);
  }

  __device__ unsigned* counter(const Scheduler& scheduler) const {
    return counters + scheduler.helped_tile() * (kConsumerThreads / 32) + threadIdx.x / 32;
  }
};

}  // namespace kb::hopper
