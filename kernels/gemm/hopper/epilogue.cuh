// Two ways for a finished tile to reach D. Each has take() for a tile's sums, make_progress() for the main loop to
// call while the tensor cores are busy, and finish().
#pragma once
#include "mma.cuh"
#include "output.cuh"
#include "split_k.cuh"

namespace kb::hopper {

// Each thread stores its own values. It takes any type and strides, and is the quickest for narrow tiles.
class DirectEpilogue {
 public:
  __device__ explicit DirectEpilogue(Output output) : output_(output) {}

  __device__ __forceinline__ void take(const Accumulator& sums, Tile tile) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band)
#pragma unroll
      for (int pair = 0; pair < 2 * kFragments; ++pair) {
        const int row = sums.first_row() + band * kBandRows + fragment_row(threadIdx.x) + pair % 2 * 8;
        const int column = pair / 2 * 8 + fragment_column(threadIdx.x);
        if (owns(band * kFragments + pair / 2))
          output_.store(sums.band(band)[2 * pair], sums.band(band)[2 * pair + 1], tile, row, column);
      }
  }
  __device__ void make_progress(int) const {}
  __device__ void finish() const {}

 private:
  const Output output_;
};

// The tile leaves through shared memory in boxes of 64 x BoxColumns, so that whole lines are written. The last
// HeldBoxes wait in registers, already rounded, and leave one by one during the next tile's main loop.
// RunBytes is 0 where TMA can store D, and otherwise the widest store that D's strides allow.
template <int BoxColumns, int HeldBoxes, int RunBytes> class BoxedEpilogue {
 public:
  __device__ BoxedEpilogue(Output output, const TensorMap& map, int consumer)
      : output_(output), map_(map), consumer_(consumer) {}

  __device__ __forceinline__ void take(const Accumulator& sums, Tile tile) {
    if constexpr (kFewestSteps < HeldBoxes) drain();
    if constexpr (kOneTileEach && kSplit == 1) sync_consumers();  // the stages are free
    tile_ = tile;
#pragma unroll
    for (int box = 0; box < kFirstHeld; ++box) {
      if (!owns(box * kPieceFragments)) continue;
      write(round_box(sums, box));
      send(box);
    }
#pragma unroll
    for (int box = kFirstHeld; box < kBoxes; ++box) held_[box - kFirstHeld] = round_box(sums, box);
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
  static constexpr int kLines = kTransposed ? BoxColumns : kBandRows;
  static constexpr int kLineBytes = (kTransposed ? kBandRows : BoxColumns) * kElementBytes;
  static constexpr int kBoxBytes = kLines * kLineBytes;
  static constexpr int kBoxesInBand = ceil_div(kTileN, BoxColumns), kBoxes = kBands * kBoxesInBand;
  static constexpr int kFirstHeld = kBoxes - HeldBoxes;
  static constexpr int kFewestSteps = kSteps - kTails * kTailSteps;
  // Steps between held boxes. Sent all at once, the stores of every block would hold up the loads.
  static constexpr unsigned kSpacing =
      smaller(HeldBoxes && kFewestSteps > HeldBoxes ? kFewestSteps / HeldBoxes : 1, 6);
  static constexpr int kBuffers = kOneTileEach ? kBoxes : 2;
  static constexpr int kPairs = BoxColumns / 4;
  static_assert(kTileM % kBandRows == 0 && (kSplit == 1 || kTileN % BoxColumns == 0));
  static_assert(!kTransposed || kElementBytes == 2, "stmatrix transposes only 16-bit values");

  using Word = Encoding<Pair<ElementD>>;  // keeps a pair packed
  struct Box {
    Word pairs[kPairs];
  };
  using Run = Choose<RunBytes == 1, u8, Choose<RunBytes == 2, u16, Choose<RunBytes == 4, u32, u64>>>;

  __device__ bool is_holding() const { return HeldBoxes > 0 && next_ < kBoxes; }
  __device__ static bool is_sender() { return warp_uniform(threadIdx.x % kWarpgroup / 32) == 0 && elect_one(); }
  __device__ int box_row(unsigned box) const { return (consumer_ * kBands + box / kBoxesInBand) * kBandRows; }

  // A last box that would cross the tile's edge steps back, and writes some columns a second time.
  __device__ static int box_column(unsigned box) {
    return smaller(box % kBoxesInBand * BoxColumns, kTileN - BoxColumns);
  }

  // TMA's swizzle, within the buffer whose turn it is.
  __device__ char* place(unsigned line, unsigned byte) const {
    const unsigned start = line * kLineBytes, swizzle = (start >> 7 & (kLineBytes / 16 - 1)) << 4;
    return shared_memory + kBoxesOffset + (kBuffers * consumer_ + buffer_) * kBoxBytes + start + (byte ^ swizzle);
  }

  __device__ __forceinline__ Box round_box(const Accumulator& sums, int box) const {
    const Band& band = sums.band(box / kBoxesInBand);
    Box rounded;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const int index = box_column(box) / 2 + 2 * pair;
      const int row = box_row(box) + fragment_row(threadIdx.x) + pair % 2 * 8;
      const int column = box_column(box) + pair / 2 * 8 + fragment_column(threadIdx.x);
      rounded.pairs[pair] = bit_cast<Word>(output_.finish(band[index], band[index + 1], tile_, row, column));
    }
    return rounded;
  }

  __device__ __forceinline__ void write(const Box& box) const {
    const int warp_row = threadIdx.x % kWarpgroup / 32 * 16, lane = threadIdx.x % 16;
#pragma unroll
    for (int pair = 0; pair < kPairs; pair += 2) {
      const int column = pair / 2 * 8;
      if constexpr (kElementBytes == 2) {
        char* line = kTransposed ? place(column + lane % 8, (warp_row + lane / 8 * 8) * 2)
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
    const int row = tile_.row + box_row(box), column = tile_.column + box_column(box);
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
    if (inner >= (kTransposed ? kM : kN)) return;
#pragma unroll 4
    for (int first = 0; first < kLines; first += kLinesAtOnce) {
      const int line = first + thread / kRunsInLine, outer = corner.outer + line;
      ElementD* to = kTransposed ? output_.d.at(corner.batch, inner, outer) : output_.d.at(corner.batch, outer, inner);
      if ((kLines % kLinesAtOnce == 0 || line < kLines) && outer < (kTransposed ? kN : kM))
        *reinterpret_cast<Run*>(to) = *reinterpret_cast<const Run*>(place(line, byte));
    }
  }

  __device__ __forceinline__ void send_held() {
#pragma unroll
    for (int box = kFirstHeld; box < kBoxes; ++box)  // registers have no run-time index
      if (box == next_) write(held_[box - kFirstHeld]);
    send(next_++);
  }

  __device__ __forceinline__ void drain() {
#pragma unroll 1
    while (is_holding()) send_held();
  }

  const Output output_;
  const TensorMap& map_;
  const int consumer_;
  Tile tile_;
  Box held_[HeldBoxes ? HeldBoxes : 1];
  int next_ = kBoxes, buffer_ = 0;
};

}  // namespace kb::hopper
