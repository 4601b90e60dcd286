// Where the GEMM's rows and terms lie in a convolution's tensors. pipeline/operations/conv/hopper/walk.py gives the sizes.
#pragma once

namespace kb::conv {

// How the window slides down the image that is read, or across it.
struct Slide {
  int first;  // position, which is negative in the padding
  unsigned positions, step;
  int tap_step, offset_step;  // from one of a phase's taps to the next: in the flattened filter, and in the image
};

// A strided dgrad is a dense problem for each remainder of X's row and column by the stride, over the taps that reach
// those pixels. These phases are the GEMM's batches. Any other convolution has one.
struct Phase {
  unsigned row, column;
  unsigned taps_down, taps_across;
  int first_tap, offset_down, offset_across;
};

constexpr Slide kDown{DOWN}, kAcross{ACROSS};
constexpr int kImages = IMAGES, kTaps = TAPS;
constexpr unsigned kChannels = CHANNELS;  // terms of each tap: whole lines, which TMA fills up with zeros
// Terms take this many channels of every tap before the next, so that a pixel is still in L2 for its other taps.
constexpr unsigned kChannelsAtOnce = CHANNELS_AT_ONCE;
constexpr Phase kPhases[] = {PHASES};
constexpr int kPhaseCount = sizeof(kPhases) / sizeof(Phase);

// A chain of selects. An array that device code reads, even in an unrolled loop, is built in local memory at each use.
template <int Index = 0> __device__ __forceinline__ Phase phase_of(int batch) {
  constexpr Phase kOwn = kPhases[Index];
  if constexpr (Index + 1 == kPhaseCount) {
    return kOwn;
  } else {
    const Phase later = phase_of<Index + 1>(batch);
    const auto pick = [&](auto own, auto other) { return batch == Index ? own : other; };
    return {pick(kOwn.row, later.row),
            pick(kOwn.column, later.column),
            pick(kOwn.taps_down, later.taps_down),
            pick(kOwn.taps_across, later.taps_across),
            pick(kOwn.first_tap, later.first_tap),
            pick(kOwn.offset_down, later.offset_down),
            pick(kOwn.offset_across, later.offset_across)};
  }
}

struct Position {
  unsigned image, row, column;
};

__device__ __forceinline__ Position position_of(unsigned pixel) {
  constexpr unsigned kHeight = kDown.positions, kWidth = kAcross.positions;
  return {pixel / kWidth / kHeight, pixel / kWidth % kHeight, pixel % kWidth};
}

struct Term {
  bool exists;  // a step may reach past the phase's last tap
  int tap, offset_down, offset_across, channel;
};

__device__ __forceinline__ Term term_of(int batch, unsigned index) {
  const Phase phase = phase_of(batch);
  const unsigned taps = phase.taps_down * phase.taps_across;
  if (index >= taps * kChannels) return {};
  const unsigned run = index / kChannelsAtOnce, round = kChannelsAtOnce < kChannels ? run / taps : 0;
  const int down = (run - round * taps) / phase.taps_across, across = (run - round * taps) % phase.taps_across;
  return {true, phase.first_tap + down * kDown.tap_step + across * kAcross.tap_step,
          phase.offset_down + down * kDown.offset_step, phase.offset_across + across * kAcross.offset_step,
          int(round * kChannelsAtOnce + index % kChannelsAtOnce)};
}

// The rows of C and D in a strided dgrad. The last of a phase may lie past the edge of X.
template <unsigned Height, unsigned Width, unsigned StrideDown, unsigned StrideAcross> struct PixelsOfPhase {
  static constexpr bool kScattered = true;

  __device__ static bool exists(int batch, int row) {
    const Position at = in_x(batch, row);
    return (Height % StrideDown == 0 || at.row < Height) && (Width % StrideAcross == 0 || at.column < Width);
  }
  __device__ static long long place(int batch, int row) {
    const Position at = in_x(batch, row);
    return (static_cast<long long>(at.image) * Height + at.row) * Width + at.column;
  }

 private:
  __device__ static Position in_x(int batch, int row) {
    const Phase phase = phase_of(batch);
    const Position at = position_of(row);
    return {at.image, at.row * StrideDown + phase.row, at.column * StrideAcross + phase.column};
  }
};

}  // namespace kb::conv
