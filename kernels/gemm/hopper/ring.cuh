// The block's shared memory, and the ring of stages through which the loaders feed the consumers.
#pragma once
#include "block_scales.cuh"
#include "operand.cuh"
#include "scheduler.cuh"

namespace kb::hopper {

// Offsets in shared memory: the barriers, the table of groups, the stages, and the epilogue's boxes, which overwrite
// the stages when each block has only one tile.
constexpr int kStagesOffset = round_up(kBarrierBytes + GroupTable::kBytes, 1024);
constexpr int kOffsetB = OperandA::kBytes, kOffsetMetadata = kOffsetB + OperandB::kBytes;
constexpr int kOffsetScales = kOffsetMetadata + Metadata::kBytes, kStageBytes = kOffsetScales + BlockScales::kBytes;
constexpr int kBoxesOffset = BOXES_OFFSET;
static_assert(kStageBytes == STAGE_BYTES, "the planner sizes shared memory by the same rule");

// In a cluster, the upper bits of an address name the block. A wgmma descriptor has no room for them.
__device__ inline unsigned descriptor_units(int offset) {
  return (shared_address(shared_memory) & 0x3FFFF) / 16 + offset / 16u;
}

__device__ inline void sync_consumers() { sync_named<kConsumerThreads>(kAllConsumers); }

// One thread's position in the ring.
class Ring {
 public:
  static constexpr int kLoaders = 2 + 32 * kBlockScaled;  // threads

  // Every thread of the cluster calls this once, before any other use.
  __device__ static void init(int warp) {
    if (warp < 2 && elect_one()) {
#pragma unroll
      for (int stage = 0; stage < kStages; ++stage)
        (warp ? empty(stage) : full(stage)).init(warp ? kConsumers * kSharers : kLoaders);
      Barrier::publish_inits();
    }
    if constexpr (kSharers > 1) cluster_arrive();
    __syncthreads();
    if constexpr (kSharers > 1) cluster_wait();
  }

  __device__ int stage() const { return stage_; }
  __device__ int offset() const { return kStagesOffset + stage_ * kStageBytes; }
  __device__ void wait_until_full() const { full(stage_).wait(parity_); }

  // Waits for the stage to be free, and returns the barrier that the loads must complete.
  __device__ Barrier claim() const {
    empty(stage_).wait(parity_ ^ 1);
    return full(stage_);
  }

  // Keeps the block alive until its neighbours' last releases have landed in its shared memory.
  __device__ void wait_until_drained() {
#pragma unroll 1
    for (int i = 0; i < kStages; ++i, advance()) empty(stage_).wait(parity_ ^ 1);
  }

  __device__ void advance() {
    if (++stage_ == kStages) stage_ = 0, parity_ ^= 1;
  }

  // Tells every block that loads into this one that the calling warpgroup has finished with a stage.
  __device__ static void release(int stage) {
    const int thread = threadIdx.x % kWarpgroup;
    if (thread >= kSharers) return;
    if constexpr (kSharers > 1) empty(stage).arrive_in_block(Scheduler::first_sharer_rank() + thread);
    else empty(stage).arrive();
  }

 private:
  __device__ static Barrier full(int stage) { return {shared_address(shared_memory) + 8 * stage}; }
  __device__ static Barrier empty(int stage) { return full(kStages + stage); }

  int stage_ = 0;
  unsigned parity_ = 0;
};

}  // namespace kb::hopper
