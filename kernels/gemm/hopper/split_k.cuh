// Adds up the slices of K within the launch. Every block lays its sums out for the others, and then finishes an equal
// share of the tile, adding the slices in order, so the result is the same every time.
#pragma once
#include "mma.cuh"
#include "output.cuh"

namespace kb::hopper {

// One thread's 2 x 2 of a fragment.
struct alignas(16) Quad {
  Sum sums[4];
};

constexpr int kQuads = kBands * kFragments * kConsumerThreads;

__device__ inline void sync_consumers() { sync_named<kConsumerThreads>(1); }

// The slices are blocks of one cluster, and their sums overwrite the stages.
struct ClusterExchange {
  __device__ Quad* open() const {
    if constexpr (kConsumers > 1) sync_consumers();
    return mine();
  }
  __device__ void meet() const {
    cluster_arrive_and_publish();
    cluster_wait();
  }
  __device__ const Quad* slice(int index) const { return in_block(mine(), index * kSharers + blockIdx.x % kSharers); }
  __device__ void leave() const {  // this block's shared memory must outlive the others' reads
    cluster_arrive();
    cluster_wait();
  }
  __device__ static Quad* mine() { return reinterpret_cast<Quad*>(shared_memory + kStagesOffset); }
};

// The slices meet in global memory, which needs every block of the grid on the device at once.
struct WorkspaceExchange {
  Quad* partials;
  unsigned* counter;  // counts each slice twice, as it arrives and as it leaves, and so ends at zero

  __device__ WorkspaceExchange(Quad* all_partials, unsigned* counters) {
    const int tile = blockIdx.x / (kSharers * kSplit) * kSharers + blockIdx.x % kSharers;
    partials = all_partials + tile * kSplit * kQuads;
    counter = counters + tile;
    if (threadIdx.x == 0) load_acquire(counter);  // brings it into L2 ahead of time
  }

  __device__ Quad* open() const { return partials + Scheduler::slice() * kQuads; }
  __device__ void meet() const {
    sync_consumers();
    if (threadIdx.x == 0) {
      count_and_publish(counter, 2 * kSplit - 1);
      while (load_acquire(counter) < kSplit) {}
      atomicInc(counter, 2 * kSplit - 1);
    }
    sync_consumers();
  }
  __device__ const Quad* slice(int index) const { return partials + index * kQuads; }
  __device__ void leave() const {}
};

template <class Exchange> class SplitEpilogue {
 public:
  __device__ SplitEpilogue(Output output, Exchange exchange) : output_(output), exchange_(exchange) {}

  __device__ __forceinline__ void take(const Accumulator& sums, Tile tile) const {
    lay_out(sums, exchange_.open());
    exchange_.meet();

    Quad totals[kTurns];
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn)
      if (is_mine(turn)) totals[turn] = add_slices(quad_at(turn));
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn)
      if (is_mine(turn)) store(totals[turn], quad_at(turn), tile);
  }
  __device__ void make_progress() const {}
  __device__ void finish() const { exchange_.leave(); }

 private:
  static constexpr int kShare = round_up(ceil_div(kQuads, kSplit), 32);
  static constexpr int kTurns = ceil_div(kShare, kConsumerThreads);

  __device__ static unsigned quad_at(int turn) { return Scheduler::slice() * kShare + turn * kConsumerThreads + threadIdx.x; }

  __device__ static bool is_mine(int turn) {
    return (kShare % kConsumerThreads == 0 || turn * kConsumerThreads + threadIdx.x < kShare) &&
           (kShare * kSplit == kQuads || quad_at(turn) < kQuads);
  }

  __device__ __forceinline__ static void lay_out(const Accumulator& sums, Quad* quads) {
#pragma unroll
    for (int i = 0; i < kBands * kFragments; ++i) {
      const Band& band = sums.band(i / kFragments);
      const int first = i % kFragments * 4;
      quads[i * kConsumerThreads + threadIdx.x] = {band[first], band[first + 1], band[first + 2], band[first + 3]};
    }
  }

  __device__ __forceinline__ Quad add_slices(int quad) const {
    Quad total = exchange_.slice(0)[quad];
#pragma unroll 32
    for (int slice = 1; slice < kSplit; ++slice) {
      const Quad part = exchange_.slice(slice)[quad];
#pragma unroll
      for (int i = 0; i < 4; ++i) total.sums[i] += part.sums[i];
    }
    return total;
  }

  __device__ __forceinline__ void store(Quad total, unsigned quad, Tile tile) const {
    const unsigned thread = quad % kConsumerThreads, fragment = quad / kConsumerThreads;
    const int row = (thread / kWarpgroup * kBands + fragment / kFragments) * kBandRows + fragment_row(thread);
    const int column = fragment % kFragments * 8 + fragment_column(thread);
    output_.store(total.sums[0], total.sums[1], tile, row, column);
    output_.store(total.sums[2], total.sums[3], tile, row + 8, column);
  }

  const Output output_;
  const Exchange exchange_;
};

}  // namespace kb::hopper
