// Two ways for a finished tile to reach D. Each has prepare() before a tile is summed, take() for its sums,
// make_progress() for the main loop to call while the tensor cores are busy, and finish().
#pragma once
#include "output.cuh"
#include "split_k.cuh"

namespace kb::hopper {

__device__ inline bool is_summed(Tile tile, int column) { return kWidthStep == kTileN || column < tile.width(); }

// Each thread stores its own values. It takes any type and strides, and is the quickest for narrow tiles.
class DirectEpilogue {
 public:
  __device__ explicit DirectEpilogue(Output output) : output_(output) {}

  __device__ __forceinline__ void prepare(const Accumulator& sums, Tile tile) { output_.prepare(sums, tile); }

  __device__ __forceinline__ void take(const Accumulator& sums, Tile tile) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band)
#pragma unroll
      for (int pair = 0; pair < kPairsInFragment * kFragments / kColumnsToOne; ++pair)
        if (owns(band * kFragments + Output::gate_of(pair) / 2) && is_summed(tile, Output::gate_of(pair) / 2 * 8))
          output_.store(sums, tile, band, pair);
  }
  __device__ void make_progress(int) const {}
  __device__ void finish() const {}

 private:
  Output output_;
};

// The tile leaves through shared memory in boxes, so that whole lines are written.
// The last HeldBoxes wait in registers, already rounded, and leave one by one during the next tile's main loop.
// With kParks they all wait in shared memory instead.
// RunBytes is 0 where TMA can store D, and otherwise the widest store that D's strides allow. TMA cannot stop at the
// end of a group.
template <int BoxColumns, int HeldBoxes, int RunBytes> class BoxedEpilogue {
 public:
  __device__ BoxedEpilogue(Output output, const D_MAP& map, int consumer)
      : output_(output), map_(map), consumer_(consumer) {}

  __device__ __forceinline__ void prepare(const Accumulator& sums, Tile tile) { output_.prepare(sums, tile); }

  __device__ __forceinline__ void take(const Accumulator& sums, Tile tile) {
    if constexpr (kFewestSteps < kLateBoxes || kTailsVary) drain();
    if constexpr (kParks) return park(sums, tile);
    if constexpr (kReusesBands) sync_named<kWarpgroup>(kOwnWarpgroup + consumer_);  // they are free
    else if constexpr (kOneTileEach && kSplit == 1) sync_consumers();               // the stages are free
    tile_ = tile;
#pragma unroll
    for (int box = 0; box < kFirstHeld; ++box) {
      if (!owns(box * kPieceFragments) || !has(box)) continue;
      write(round_box(sums, box));
      send(box);
    }
#pragma unroll
    for (int box = kFirstHeld; box < kBoxes; ++box)
      if (has(box)) held_[box - kFirstHeld] = round_box(sums, box);
    next_ = kFirstHeld;
  }

  __device__ __forceinline__ void make_progress(int turn) {
    if (is_holding() && (turn + 1 + consumer_ * (kSpacing / 2)) % kSpacing == 0) send_held();
  }

  __device__ __forceinline__ void finish() {
    drain();
    if (RunBytes == 0 && is_sender()) wait_until_stores_have_read();
  }

 private:
  using Boxes = BoxesOf<BoxColumns>;
  static constexpr int kBoxes = Boxes::kCount, kPairs = Boxes::kPairs, kElementBytes = Boxes::kElementBytes;
  static constexpr bool kTransposed = Boxes::kTransposed;
  static constexpr bool kParks = PARKS;
  static constexpr bool kReusesBands = kStaggeredSteps > 0;  // a consumer's own, of A, as its buffers
  static constexpr int kFirstHeld = kBoxes - HeldBoxes, kLateBoxes = kParks ? kBoxes : HeldBoxes;
  // Only a usual count, if the tails vary.
  static constexpr int kFewestSteps = BatchSteps::fewest() - TAILS * TAIL_STEPS - 2 * kLongTurn;
  // Steps between held boxes. Sent all at once, the stores of every block would hold up the loads.
  static constexpr unsigned kSpacing =
      smaller(kLateBoxes && kFewestSteps > kLateBoxes ? kFewestSteps / kLateBoxes : 1, 6);
  static constexpr int kBuffers = kOneTileEach || kParks ? kBoxes : 2;
  static_assert(kTileM % kBandRows == 0 && (kSplit == 1 || Boxes::kTileColumns % BoxColumns == 0));
  static_assert(kPairs % 2 == 0 && (kTransposed || !kGatedRows) && (RunBytes > 0 || kGroups == 0));
  static_assert(!ROWS::kScattered || !kTransposed);
  static_assert(!kParks || (RunBytes == 0 && HeldBoxes == 0 && !kOneTileEach));
  static_assert(!kTransposed || kElementBytes == 2, "stmatrix transposes only 16-bit values");

  using Word = Encoding<Pair<ElementD>>;  // keeps a pair packed
  struct Box {
    Word pairs[kPairs];
  };
  using Run = Choose<(RunBytes < 4), Choose<RunBytes == 1, u8, u16>,
                     Choose<RunBytes == 4, u32, Choose<RunBytes == 8, u64, uint4>>>;

  __device__ bool is_holding() const { return kLateBoxes > 0 && next_ < kBoxes; }
  __device__ static bool is_sender() { return warp_uniform(threadIdx.x % kWarpgroup / 32) == 0 && elect_one(); }

  // Whether a ragged tile reaches the box.
  __device__ bool has(unsigned box) const {
    if constexpr (kRaggedRows) return tile_.row + Boxes::row(consumer_, box) < tile_.end;
    else return !kRaggedColumns || tile_.column + int(box % Boxes::kInBand) * BoxColumns < tile_.end;
  }

  // The one whose turn it is.
  __device__ char* buffer() const {
    if constexpr (kReusesBands) {
      constexpr unsigned kInBand = OperandA::kBandBytes / round_up(Boxes::kBytes, 1024);
      const unsigned band = buffer_ / kInBand, within = buffer_ % kInBand * round_up(Boxes::kBytes, 1024);
      return shared_memory + kStagesOffset + band / kBands * kStageBytes +
             (consumer_ * kBands + band % kBands) * OperandA::kBandBytes + within;
    }
    return shared_memory + kBoxesOffset + (kBuffers * consumer_ + buffer_) * Boxes::kBytes;
  }

  __device__ __forceinline__ Box round_box(const Accumulator& sums, int box) const {
    const int band = box / Boxes::kInBand, first = Boxes::column(box) / 8 * kPairsInFragment;
    Box rounded;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair)
      rounded.pairs[pair] = bit_cast<Word>(output_.finish(sums, tile_, band, first + pair));
    return rounded;
  }

  __device__ __forceinline__ void write(const Box& box) const {
    if constexpr (kElementBytes == 2) {
#pragma unroll
      for (int pair = 0; pair < kPairs; pair += 2) {
        const SharedAddress line = shared_address(buffer() + Boxes::matrix_offset(pair));
        store_matrices<kTransposed>(line, box.pairs[pair], box.pairs[pair + 1]);
      }
    } else {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair)
        *reinterpret_cast<Word*>(buffer() + Boxes::pair_offset(pair)) = box.pairs[pair];
    }
  }

  __device__ __forceinline__ void park(const Accumulator& sums, Tile tile) {
    if (is_sender()) wait_until_stores_have_read();
    sync_named<kWarpgroup>(kOwnWarpgroup + consumer_);
    tile_ = tile;
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      buffer_ = box;
      if (has(box)) write(round_box(sums, box));
    }
    next_ = 0;
  }

  __device__ void send_buffer(Corner to) { store_box(map_, to, shared_address(buffer()), Eviction::D_EVICTION); }

  // Its one barrier says both that this buffer is written and that the next has been read.
  __device__ __forceinline__ void send(int box) {
    const Corner corner = Boxes::corner(tile_, consumer_, box);
    if constexpr (RunBytes == 0) {
      publish_shared_to_tma();
      if (!kOneTileEach && is_sender()) wait_until_stores_have_read();
      sync_named<kWarpgroup>(kOwnWarpgroup + consumer_);
      if (is_sender()) send_buffer(corner);
    } else {
      sync_named<kWarpgroup>(kOwnWarpgroup + consumer_);
      copy_runs(corner);
    }
    buffer_ = kOneTileEach ? buffer_ + 1 : buffer_ ^ 1;
  }

  __device__ __forceinline__ void copy_runs(Corner corner) const {
    constexpr int kLines = Boxes::kLines;
    constexpr int kRunsInLine = Boxes::kLineBytes / sizeof(Run), kLinesAtOnce = kWarpgroup / kRunsInLine;
    const int thread = threadIdx.x % kWarpgroup, byte = thread % kRunsInLine * sizeof(Run);
    const int inner = corner.inner + byte / kElementBytes;
    const int end_row = tile_.end_row() / kRowsToOne, end_column = tile_.end_column() / kColumnsToOne;
    if (inner >= (kTransposed ? end_row : end_column)) return;
#pragma unroll 4
    for (int first = 0; first < kLines; first += kLinesAtOnce) {
      const int line = first + thread / kRunsInLine, outer = corner.outer + line;
      if constexpr (ROWS::kScattered)
        if (!has_row(corner.batch, outer)) continue;
      ElementD* to = kTransposed ? output_.d.at(corner.batch, inner, outer) : output_.d.at(corner.batch, outer, inner);
      if ((kLines % kLinesAtOnce == 0 || line < kLines) && outer < (kTransposed ? end_column : end_row))
        *reinterpret_cast<Run*>(to) = *reinterpret_cast<const Run*>(buffer() + Boxes::offset(line, byte));
    }
  }

  __device__ __forceinline__ void send_held() {
    if (kParks && next_ == 0) {  // only now, while the tensor cores are busy
      publish_shared_to_tma();
      sync_named<kWarpgroup>(kOwnWarpgroup + consumer_);
    }
    if (!has(next_)) return void(++next_);
    if constexpr (kParks) {
      buffer_ = next_++;
      if (is_sender()) send_buffer(Boxes::corner(tile_, consumer_, buffer_));
      return;
    }
#pragma unroll
    for (int box = kFirstHeld; box < kBoxes; ++box)  // registers have no run-time index
      if (box == next_) write(held_[box - kFirstHeld]);
    send(next_++);
  }

  __device__ __forceinline__ void drain() {
#pragma unroll 1
    while (is_holding()) send_held();
  }

  Output output_;
  const D_MAP& map_;
  const int consumer_;
  Tile tile_;
  Box held_[HeldBoxes ? HeldBoxes : 1];
  int next_ = kBoxes, buffer_ = 0;
};

}  // namespace kb::hopper
