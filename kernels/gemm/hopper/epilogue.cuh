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

// The tile leaves through shared memory in boxes, a band high and BoxColumns wide, so that whole lines are written.
// The last HeldBoxes wait in registers, already rounded, and leave one by one during the next tile's main loop.
// RunBytes is 0 where TMA can store D, and otherwise the widest store that D's strides allow. TMA cannot stop at the
// end of a group.
template <int BoxColumns, int HeldBoxes, int RunBytes> class BoxedEpilogue {
 public:
  __device__ BoxedEpilogue(Output output, const D_MAP& map, int consumer)
      : output_(output), map_(map), consumer_(consumer) {}

  __device__ __forceinline__ void prepare(const Accumulator& sums, Tile tile) { output_.prepare(sums, tile); }

  __device__ __forceinline__ void take(const Accumulator& sums, Tile tile) {
    if constexpr (kFewestSteps < HeldBoxes || (kAnyM && kHasTails)) drain();
    if constexpr (kOneTileEach && kSplit == 1) sync_consumers();  // the stages are free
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
  static constexpr int kElementBytes = sizeof(ElementD);
  static constexpr bool kTransposed = D_TRANSPOSED;  // lines run down the columns
  static constexpr int kBoxRows = kBandRows / kRowsToOne, kColumns = kTileN / kColumnsToOne;
  static constexpr int kLines = kTransposed ? BoxColumns : kBoxRows;
  static constexpr int kLineBytes = (kTransposed ? kBoxRows : BoxColumns) * kElementBytes;
  static constexpr int kBoxBytes = kLines * kLineBytes;
  static constexpr int kBoxesInBand = ceil_div(kColumns, BoxColumns), kBoxes = kBands * kBoxesInBand;
  static constexpr int kFirstHeld = kBoxes - HeldBoxes;
  static constexpr int kFewestSteps = BatchSteps::fewest() - TAILS * TAIL_STEPS;  // with kAnyM, a usual count
  // Steps between held boxes. Sent all at once, the stores of every block would hold up the loads.
  static constexpr unsigned kSpacing =
      smaller(HeldBoxes && kFewestSteps > HeldBoxes ? kFewestSteps / HeldBoxes : 1, 6);
  static constexpr int kBuffers = kOneTileEach ? kBoxes : 2;
  static constexpr int kPairs = BoxColumns / 8 * kPairsInFragment;
  static_assert(kTileM % kBandRows == 0 && (kSplit == 1 || kColumns % BoxColumns == 0));
  static_assert(kPairs % 2 == 0 && (kTransposed || !kGatedRows) && (RunBytes > 0 || kGroups == 0));
  static_assert(!ROWS::kScattered || !kTransposed);
  static_assert(!kTransposed || kElementBytes == 2, "stmatrix transposes only 16-bit values");

  using Word = Encoding<Pair<ElementD>>;  // keeps a pair packed
  struct Box {
    Word pairs[kPairs];
  };
  using Run = Choose<(RunBytes < 4), Choose<RunBytes == 1, u8, u16>,
                     Choose<RunBytes == 4, u32, Choose<RunBytes == 8, u64, uint4>>>;

  __device__ bool is_holding() const { return HeldBoxes > 0 && next_ < kBoxes; }
  __device__ static bool is_sender() { return warp_uniform(threadIdx.x % kWarpgroup / 32) == 0 && elect_one(); }
  __device__ int box_row(unsigned box) const { return (consumer_ * kBands + box / kBoxesInBand) * kBoxRows; }

  // Whether a ragged tile reaches the box.
  __device__ bool has(unsigned box) const {
    if constexpr (kRaggedRows) return tile_.row + box_row(box) < tile_.end;
    else return !kRaggedColumns || tile_.column + int(box % kBoxesInBand) * BoxColumns < tile_.end;
  }

  // A last box that would cross the tile's edge steps back, and writes some columns a second time.
  __device__ static int box_column(unsigned box) {
    return smaller(box % kBoxesInBand * BoxColumns, kColumns - BoxColumns);
  }

  // TMA's swizzle, within the buffer whose turn it is.
  __device__ char* place(unsigned line, unsigned byte) const {
    const unsigned start = line * kLineBytes, swizzle = (start >> 7 & (kLineBytes / 16 - 1)) << 4;
    return shared_memory + kBoxesOffset + (kBuffers * consumer_ + buffer_) * kBoxBytes + start + (byte ^ swizzle);
  }

  __device__ __forceinline__ Box round_box(const Accumulator& sums, int box) const {
    const int band = box / kBoxesInBand, first = box_column(box) / 8 * kPairsInFragment;
    Box rounded;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair)
      rounded.pairs[pair] = bit_cast<Word>(output_.finish(sums, tile_, band, first + pair));
    return rounded;
  }

  __device__ __forceinline__ void write(const Box& box) const {
    const int warp_row = threadIdx.x % kWarpgroup / 32 * 16, lane = threadIdx.x % 16;
#pragma unroll
    for (int pair = 0; pair < kPairs; pair += 2) {
      const int column = pair / kPairsInFragment * 8;
      if constexpr (kElementBytes == 2) {
        char* line = kGatedRows    ? place(column + lane, warp_row / kRowsToOne * 2)
                     : kTransposed ? place(column + lane % 8, (warp_row + lane / 8 * 8) * 2)
                                   : place(warp_row + lane, column * 2);
        store_matrices<kTransposed>(shared_address(line), box.pairs[pair], box.pairs[pair + 1]);
      } else {
        const int row = fragment_row(threadIdx.x), byte = (column + fragment_column(threadIdx.x)) * kElementBytes;
        *reinterpret_cast<Word*>(place(row, byte)) = box.pairs[pair];
        *reinterpret_cast<Word*>(place(row + 8, byte)) = box.pairs[pair + 1];
      }
    }
  }

  // Its one barrier says both that this buffer is written and that the next has been read.
  __device__ __forceinline__ void send(int box) {
    const int row = tile_.row / kRowsToOne + box_row(box), column = tile_.column / kColumnsToOne + box_column(box);
    const Corner corner{kTransposed ? row : column, kTransposed ? column : row, tile_.batch};
    if constexpr (RunBytes == 0) {
      publish_shared_to_tma();
      if (!kOneTileEach && is_sender()) wait_until_stores_have_read();
      sync_named<kWarpgroup>(kOwnWarpgroup + consumer_);
      if (is_sender()) store_box(map_, corner, shared_address(place(0, 0)));
    } else {
      sync_named<kWarpgroup>(kOwnWarpgroup + consumer_);
      copy_runs(corner);
    }
    buffer_ = kOneTileEach ? buffer_ + 1 : buffer_ ^ 1;
  }

  __device__ __forceinline__ void copy_runs(Corner corner) const {
    constexpr int kRunsInLine = kLineBytes / sizeof(Run), kLinesAtOnce = kWarpgroup / kRunsInLine;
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
        *reinterpret_cast<Run*>(to) = *reinterpret_cast<const Run*>(place(line, byte));
    }
  }

  __device__ __forceinline__ void send_held() {
    if (!has(next_)) return void(++next_);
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
