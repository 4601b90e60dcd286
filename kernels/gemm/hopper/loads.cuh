// The loaders: a thread for each operand, and a warp for block scales. They are apart so that an operand that is being
// repacked holds up only itself.
#pragma once
#include "staged_c.cuh"

namespace kb::hopper {

// `Count` blocks, `Distance` ranks apart, of which this one is number `place`.
template <int Count, int Distance> __device__ inline Sharing sharing(int place) {
  unsigned blocks = 0;
  for (int i = 0; i < Count; ++i) blocks |= 1 << i * Distance;
  return {place, static_cast<unsigned short>(blocks << (blockIdx.x % kClusterSize - place * Distance))};
}

// One loader is given the map of C.
template <class Load> __device__ inline void feed_ring(const Call& call, const TensorMap* c, Load load) {
  Ring ring;
  Scheduler scheduler(call);
  if (!scheduler.has_job()) return;
  do {
    const Tile tile = scheduler.tile();
#pragma unroll 1
    for (int turn = 0; turn < scheduler.steps(); ++turn, ring.advance())
      load(shared_address(shared_memory) + ring.offset(), tile, scheduler.step_at(turn), ring.claim());
#if STAGES_C
#pragma unroll 1
    for (int turn = 0; turn < StagedC<BOX_COLUMNS>::kTurns && !scheduler.is_helping(); ++turn, ring.advance()) {
      if (c) StagedC<BOX_COLUMNS>::load(shared_address(shared_memory) + ring.offset(), *c, tile, turn, ring.claim());
      else ring.claim().arrive();
    }
#endif
  } while (scheduler.advance());
  if constexpr (kSharers > 1) ring.wait_until_drained();
}

__device__ inline void load_a(const Call& call, const A_MAP& a, const TensorMap& e, const TensorMap& c) {
  if constexpr (A_REPACKED || E_ORDERED) wait_for_previous_launch();
  const Sharing share = sharing<kClusterN, kClusterM>(Scheduler::place_n());
  feed_ring(call, &c, [&](SharedAddress stage, Tile tile, int step, Barrier done) {
    const int left = tile.end_row() - tile.row;
    done.arrive_expecting(OperandA::loaded_bytes(left) + Metadata::kLoadedBytes);
    OperandA::load(stage, a, tile.row, left, step, tile.batch, share, done);
    if constexpr (kSparse) Metadata::load(stage + kOffsetMetadata, e, tile.row, step, tile.batch, done);
  });
}

__device__ inline void load_b(const Call& call, const B_MAP& b) {
  if constexpr (B_REPACKED) wait_for_previous_launch();
  const Sharing share = sharing<kClusterM, 1>(Scheduler::place_m());
  feed_ring(call, nullptr, [&](SharedAddress stage, Tile tile, int step, Barrier done) {
    const int left = tile.end_column() - tile.column;
    done.arrive_expecting(ceil_div(tile.width(), kLoadStep) * OperandB::loaded_bytes(left));
#pragma unroll
    for (int skip = 0; skip < kTileN; skip += kLoadStep)
      if (skip < tile.width())
        OperandB::load(stage + kOffsetB, b, tile.column, left, step, tile.batch, share, done, skip);
  });
}

__device__ inline void load_scales(const Call& call, const Vectors& vectors) {
  feed_ring(call, nullptr, [&](SharedAddress stage, Tile tile, int step, Barrier done) {
    BlockScales::load(stage + kOffsetScales, vectors, tile, step);
    done.arrive_when_words_land();
  });
  wait_for_words();
}

}  // namespace kb::hopper
