// C follows a tile's last step through the ring, in the same boxes as D, and is added to the sums where they lie.
#pragma once
#include "boxes.cuh"
#include "mma.cuh"

namespace kb::hopper {

template <int BoxColumns> class StagedC {
  using Boxes = BoxesOf<BoxColumns>;
  using Word = Encoding<Pair<ElementC>>;
  static constexpr int kInStage = kStageBytes / Boxes::kBytes / kConsumers;  // of each consumer's boxes
  static_assert(kInStage > 0 && sizeof(ElementC) == sizeof(ElementD) && kSplit == 1 && !kGated);

 public:
  static constexpr int kTurns = ceil_div(Boxes::kCount, kInStage);

  __device__ static void load(SharedAddress stage, const TensorMap& c, Tile tile, int turn, Barrier done) {
    const int boxes = kConsumers * smaller(kInStage, Boxes::kCount - turn * kInStage);
    done.arrive_expecting(boxes * Boxes::kBytes);
#pragma unroll 1
    for (unsigned i = 0; i < boxes; ++i) {
      const Corner corner = Boxes::corner(tile, i % kConsumers, turn * kInStage + i / kConsumers);
      load_box(stage + i * Boxes::kBytes, c, corner, done, Eviction::kNormal);
    }
  }

  // Leaves alpha * sum + beta * C.
  __device__ __forceinline__ static void add(Accumulator& sums, Ring& ring, const Call& call, int consumer) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn, ring.advance()) {
      ring.wait_until_full();
#pragma unroll
      for (int i = 0; i < smaller(kInStage, Boxes::kCount - turn * kInStage); ++i) {
        const char* from = shared_memory + ring.offset() + (i * kConsumers + consumer) * Boxes::kBytes;
        add_box(sums, call, turn * kInStage + i, from);
      }
      sync_named<kWarpgroup>(kOwnWarpgroup + consumer);
      Ring::release(ring.stage());
    }
  }

 private:
  __device__ __forceinline__ static void add_box(Accumulator& sums, const Call& call, int box, const char* from) {
    Band& band = sums.band(box / Boxes::kInBand);
    const int first = Boxes::column(box) / 4, repeated = box % Boxes::kInBand * BoxColumns / 4 - first;  // pairs
#pragma unroll
    for (int pair = repeated; pair < Boxes::kPairs; pair += 2) {
      Word words[2];
      if constexpr (sizeof(ElementC) == 2) {
        load_matrices<Boxes::kTransposed>(shared_address(from + Boxes::matrix_offset(pair)), words[0], words[1]);
      } else {
        for (int i = 0; i < 2; ++i) words[i] = *reinterpret_cast<const Word*>(from + Boxes::pair_offset(pair + i));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        Register& sum = band.sums[2 * (first + pair) + i];
        if constexpr (kHasAlpha) sum *= call.alpha;
        const auto old = bit_cast<Pair<ElementC>>(words[i / 2]);
        sum += call.beta * convert<float>(i % 2 ? old.second : old.first);
      }
    }
  }
};

}  // namespace kb::hopper
