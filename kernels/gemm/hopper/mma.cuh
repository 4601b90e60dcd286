// One consumer warpgroup's sums, and the loop over K that makes them.
#pragma once
#include "ring.cuh"

namespace kb::hopper {

class Accumulator {
 public:
  __device__ explicit Accumulator(int consumer) : first_row_(consumer * kBands * kBandRows) {}

  __device__ int first_row() const { return first_row_; }
  __device__ const Band& band(int index) const { return bands_[index]; }

  // Sums one tile. `meanwhile` is called once a step, while the tensor cores are busy.
  template <class Work> __device__ __forceinline__ void sum_tile(Ring& ring, const Scheduler& scheduler, Work meanwhile) {
    if constexpr (kPromote) clear();
    int previous = 0;
#pragma unroll 1
    for (int turn = 0; turn < Scheduler::steps(); ++turn, ring.advance()) {
      ring.wait_until_full();
      if constexpr (kPromote) {
        promote_step(ring, meanwhile);
      } else if constexpr (X_IN_FLIGHT) {
        start_step(ring.offset(), scheduler.step_at(turn), turn > 0);
        wait_for_wgmmas<1>();
        if (turn > 0) Ring::release(previous);
        previous = ring.stage();
        meanwhile();
      } else {
        start_step(ring.offset(), scheduler.step_at(turn), turn > 0);
        meanwhile();
        wait_for_wgmmas<0>();
        Ring::release(ring.stage());
      }
    }
    if constexpr (X_IN_FLIGHT && !kPromote) {
      wait_for_wgmmas<0>();
      Ring::release(previous);
    }
#pragma unroll
    for (Band& band : bands_) band.pin();
  }

 private:
  static constexpr int kInstructions = kTileK / kInstructionK;

  __device__ __forceinline__ void multiply(Band& into, int band, int offset, int instruction, bool accumulate,
                                           unsigned metadata = 0) const {
    const unsigned stage = descriptor_units(offset);
    const int k = instruction * kInstructionK;
    into.multiply(OperandA::descriptor(stage, first_row_ + band * kBandRows, k / kCompression),
                  OperandB::descriptor(stage + kOffsetB / 16, 0, k), accumulate, metadata, instruction % 2);
  }

  __device__ __forceinline__ void start_step(int offset, int step, bool accumulate) {
    unsigned metadata[kBands][ceil_div(kInstructions, 2)] = {};
    if constexpr (kSparse) {
#pragma unroll
      for (int band = 0; band < kBands; ++band)
#pragma unroll
        for (int i = 0; i < kTileK / 64; ++i)
          metadata[band][i] = Metadata::read(shared_memory + offset + kOffsetMetadata, first_row_ + band * kBandRows,
                                             step * kTileK + i * 64);
    }
    begin_wgmmas();
#pragma unroll
    for (int i = 0; i < kInstructions; ++i)
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        multiply(bands_[band], band, offset, i, accumulate || i > 0, metadata[band][i / 2]);
    commit_wgmmas();
  }

  // The fp8 tensor cores keep few bits of a running sum, so each step starts from zero and is added here.
  template <class Work> __device__ __forceinline__ void promote_step(const Ring& ring, Work meanwhile) {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      step_sums_.pin();
      begin_wgmmas();
#pragma unroll
      for (int i = 0; i < kInstructions; ++i) multiply(step_sums_, band, ring.offset(), i, i > 0);
      commit_wgmmas();
      if (band == 0) meanwhile();
      wait_for_wgmmas<0>();
      step_sums_.pin();
      if (band == kBands - 1) Ring::release(ring.stage());
#pragma unroll
      for (int i = 0; i < BAND_REGISTERS; ++i) bands_[band].sums[i] += step_sums_.sums[i];
    }
  }

  __device__ __forceinline__ void clear() {
#pragma unroll
    for (Band& band : bands_) band = {};
  }

  const int first_row_;
  Band bands_[kBands], step_sums_;
};

}  // namespace kb::hopper
