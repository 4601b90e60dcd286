// One consumer warpgroup's sums, and the loop over K that makes them.
#pragma once
#include "ring.cuh"

namespace kb::hopper {

class Accumulator {
 public:
  __device__ explicit Accumulator(int consumer) : consumer_(consumer) {
    if (consumer == 1) pass_turn();
  }

  __device__ int first_row() const { return consumer_ * kBands * kBandRows; }
  __device__ const Band& band(int index) const { return bands_[index]; }
  __device__ Band& band(int index) { return bands_[index]; }

  // Fragments are counted through all the bands.
  __device__ __forceinline__ Fragment fragment(int index) const {
    Fragment copy;
#pragma unroll
    for (int i = 0; i < kFragmentRegisters; ++i)
      copy.sums[i] = bands_[index / kFragments].sums[index % kFragments * kFragmentRegisters + i];
    return copy;
  }

  __device__ __forceinline__ void add(int index, Fragment part) {
#pragma unroll
    for (int i = 0; i < kFragmentRegisters; ++i) {
      Register& sum = bands_[index / kFragments].sums[index % kFragments * kFragmentRegisters + i];
      if constexpr (kHalfSums) sum = add_f16_pairs(sum, part.sums[i]);
      else sum += part.sums[i];
    }
  }

  // Sums one tile. `meanwhile(turn)` is called once a step, while the tensor cores are busy.
  template <int Width = kTileN, class Work>
  __device__ __forceinline__ void sum_tile(Ring& ring, const Scheduler& scheduler, Work meanwhile) {
    if constexpr (Width > kWidthStep)
      if (scheduler.tile().width() < Width) return sum_tile<Width - kWidthStep>(ring, scheduler, meanwhile);
    if constexpr (kPromote) sum_by_promotion<Width>(ring, scheduler.steps(), meanwhile);
    else sum_in_place<Width>(ring, scheduler, meanwhile);
#pragma unroll
    for (Band& band : bands_) band.pin();
  }

 private:
  static constexpr int kInstructions = kTileK / kInstructionK;

  // A step starts before the last has ended, which holds one more stage.
  static constexpr bool kRunsAhead = RUNS_AHEAD;
  static_assert(!kRunsAhead || !(kSparse || kPromote || kAInRegisters),
                "registers that a running wgmma uses would be overwritten");
  static_assert(kStaggeredSteps < BatchSteps::fewest() && kStaggeredSteps <= kStages);
  static_assert(!kStaggeredSteps ||
                (kOneTileEach && !(kSparse || kPromote || kAInRegisters || kRunsAhead || kStagesC)));
  static_assert(!kLongTurn || (kTakesTurns && kLongTurn < kStages && !(kRunsAhead || kAInRegisters)));

  __device__ void wait_for_turn() const {
    if constexpr (kTakesTurns) sync_named<kConsumerThreads>(kOwnTurn + consumer_);
  }
  __device__ void pass_turn() const {
    if constexpr (kTakesTurns) arrive_named<kConsumerThreads>(kOwnTurn + (consumer_ ^ 1));
  }

  // What a thread reads itself for one wgmma, since the instruction cannot.
  struct Fetched {
    Words a;
    unsigned metadata;
  };

  __device__ __forceinline__ Fetched fetch(int band, int offset, int step, int instruction) const {
    const char* stage = shared_memory + offset;
    const int row = first_row() + band * kBandRows, k = instruction * kInstructionK;
    Fetched fetched{};
    if constexpr (kAInRegisters) fetched.a = OperandA::read(stage, row, k);
    if constexpr (kSparse) fetched.metadata = Metadata::read(stage + kOffsetMetadata, row, step * kTileK + k / 64 * 64);
    return fetched;
  }

  template <int Width>
  __device__ __forceinline__ void multiply(Band& into, int band, int offset, int instruction, bool accumulate,
                                           Fetched fetched, int column = 0) const {
    const unsigned stage = descriptor_units(offset);
    const int k = instruction * kInstructionK;
    const Descriptor a = OperandA::descriptor(stage, first_row() + band * kBandRows, k / kCompression);
    const Descriptor b = OperandB::descriptor(stage + kOffsetB / 16, column, k);
    if constexpr (kAInRegisters) into.multiply<Width>(fetched.a.front, b, accumulate, fetched.a.back, false);
    else into.multiply<Width>(a, b, accumulate, fetched.metadata, instruction % 2);
  }

  template <int Width, bool kIsTurn = true>
  __device__ __forceinline__ void start_step(int offset, int step, bool accumulate) {
    Fetched fetched[kBands][kInstructions];
#pragma unroll
    for (int band = 0; band < kBands; ++band)
#pragma unroll
      for (int i = 0; i < kInstructions; ++i) fetched[band][i] = fetch(band, offset, step, i);
    if constexpr (kIsTurn) wait_for_turn();
    begin_wgmmas();
#pragma unroll
    for (int i = 0; i < kInstructions; ++i)
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        multiply<Width>(bands_[band], band, offset, i, accumulate || i > 0, fetched[band][i]);
    commit_wgmmas();
    if constexpr (kIsTurn) pass_turn();
  }

  template <int Width, class Work>
  __device__ __forceinline__ void sum_in_place(Ring& ring, const Scheduler& scheduler, Work meanwhile) {
    int previous = 0;
    const int long_turn = kTailsVary && scheduler.steps() < 2 * kLongTurn ? 0 : kLongTurn;
    if (long_turn) take_long_turn<Width>(ring, false);
#pragma unroll 1
    for (int turn = 0; turn < scheduler.steps() - kStaggeredSteps - 2 * long_turn; ++turn, ring.advance()) {
      ring.wait_until_full();
      start_step<Width>(ring.offset(), scheduler.step_at(turn), turn + long_turn > 0);
      if constexpr (kRunsAhead) {
        wait_for_wgmmas<1>();
        if (turn > 0) Ring::release(previous);
        previous = ring.stage();
        meanwhile(turn);
      } else {
        meanwhile(turn);
        wait_for_wgmmas<0>();
        Ring::release(ring.stage());
      }
    }
    if constexpr (kRunsAhead) {
      wait_for_wgmmas<0>();
      Ring::release(previous);
    }
    if constexpr (kStaggeredSteps > 0) finish_in_turn<Width>(ring);
    if (long_turn) take_long_turn<Width>(ring, true);
  }

  // Several steps in one turn, at each end of a tile, which gives the other consumer the time for an activation.
  template <int Width> __device__ __forceinline__ void take_long_turn(Ring& ring, bool accumulate) {
    int previous = 0;
#pragma unroll
    for (int step = 0; step < kLongTurn; ++step, ring.advance()) {
      ring.wait_until_full();
      if (step == 0) wait_for_turn();
      start_step<Width, false>(ring.offset(), 0, accumulate || step > 0);
      if (step == kLongTurn - 1) pass_turn();
      wait_for_wgmmas<1>();
      if (step > 0) Ring::release(previous);
      previous = ring.stage();
    }
    wait_for_wgmmas<0>();
    Ring::release(previous);
  }

  // Each consumer has the tensor cores to itself, so the first can store its sums while the others still multiply.
  template <int Width> __device__ __forceinline__ void finish_in_turn(Ring& ring) {
    Ring used = ring;
    if (consumer_ > 0) sync_named<2 * kWarpgroup>(kOwnTurn + consumer_);
#pragma unroll 1
    for (int turn = 0; turn < kStaggeredSteps; ++turn, ring.advance()) {
      ring.wait_until_full();
      start_step<Width>(ring.offset(), 0, true);
      wait_for_wgmmas<1>();
    }
    if (consumer_ + 1 < kConsumers) arrive_named<2 * kWarpgroup>(kOwnTurn + consumer_ + 1);
    wait_for_wgmmas<0>();
    for (int turn = 0; kSharers > 1 && turn < kStaggeredSteps; ++turn, used.advance()) Ring::release(used.stage());
  }

  // The fp8 tensor cores keep few bits of a running sum, so each step starts from zero and is added here. ptxas lets
  // no wgmma run past the loop's end if other sums are read meanwhile, so the loop takes several steps at a time.
  template <int Width, class Work>
  __device__ __forceinline__ void sum_by_promotion(Ring& ring, int steps, Work meanwhile) {
    constexpr int kAtOnce = 4;
#pragma unroll
    for (Band& band : bands_) band = {};
    int turn = 0;
    if constexpr (kPromotesAhead) {
#pragma unroll 1
      for (; turn + kAtOnce <= steps; turn += kAtOnce) promote_steps<Width, kAtOnce>(ring, turn, meanwhile);
    }
#pragma unroll 1
    for (; turn < steps; ++turn) promote_steps<Width, 1>(ring, turn, meanwhile);
  }

  // A step has a part for each band, or for each half of one where two whole ones would not fit in registers.
  template <int Width, int Steps, class Work>
  __device__ __forceinline__ void promote_steps(Ring& ring, int first_turn, Work meanwhile) {
    constexpr int kHalves = kTileN / WGMMA_N, kWidth = Width / kHalves, kParts = kBands * kHalves;
    Band parts[1 + kPromotesAhead];
    BlockScales scales[Steps];
    int stage = 0;
    const auto add = [&](int index) {
      Band& part = parts[index % (1 + kPromotesAhead)];
      const int band = index % kParts / kHalves, first = index % kHalves * kWidth / 2;
      part.pin<kWidth>();
      if (index % kParts == kParts - 1) Ring::release(stage);
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i)
        bands_[band].sums[first + i] += part.sums[i] * (kBlockScaled ? scales[index / kParts].of(band, first + i) : 1);
      if constexpr (kPromotesAhead) bands_[band].pin();
    };
#pragma unroll
    for (int index = 0; index < Steps * kParts; ++index) {
      const bool starts_step = index % kParts == 0;
      Band& part = parts[index % (1 + kPromotesAhead)];
      if (starts_step) ring.wait_until_full();
      if (starts_step && kBlockScaled)  // before the wgmmas, whose end then shows that every thread has read its own
        scales[index / kParts].template read<Width>(shared_memory + ring.offset() + kOffsetScales, first_row());
      part.pin<kWidth>();
      begin_wgmmas();
#pragma unroll
      for (int i = 0; i < kInstructions; ++i)
        multiply<kWidth>(part, index % kParts / kHalves, ring.offset(), i, i > 0, {}, index % kHalves * kWidth);
      commit_wgmmas();
      if (starts_step) meanwhile(first_turn + index / kParts);
      if (kPromotesAhead && index > 0) {
        wait_for_wgmmas<1>();
        add(index - 1);
      }
      stage = ring.stage();
      if (index % kParts == kParts - 1) ring.advance();
      if (!kPromotesAhead || index == Steps * kParts - 1) {
        wait_for_wgmmas<0>();
        add(index);
      }
    }
  }

  const int consumer_;
  Band bands_[kBands];
};

}  // namespace kb::hopper
