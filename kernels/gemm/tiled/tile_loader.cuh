// Moves one operand from global to shared memory, a tile a step. Whatever lies outside the operand reads as zero.
#pragma once

#include <kernelbed/async_copy.cuh>

#include "matrix.cuh"

namespace kb::tiled {

__device__ constexpr int greatest_common_divisor(int a, int b) { return b ? greatest_common_divisor(b, a % b) : a; }

// The power of two that leaves each thread the fewest runs. Eight threads read a whole line of L2.
__device__ constexpr int threads_per_line(int threads, int lines, int runs) {
  int best = 0, fewest = 0;
  for (int each = 1; threads % each == 0 && each < 2 * runs; each *= 2) {
    const int count = (runs + each - 1) / each * ((lines * each + threads - 1) / threads);
    if (best < 8 || count <= fewest) best = each, fewest = count;
  }
  return best;
}

// An operand is rows x k, so B is seen transposed.
struct Place {
  int row, k;

  __device__ Place operator+(Place other) const { return {row + other.row, k + other.k}; }
};

// What lies outside is loaded from here. A load that may not happen costs register moves, and they wait for its data.
alignas(16) __device__ const char kZeros[64] = {};

// A tile is a set of lines along the Source's fastest axis, and each line is cut into runs. A run goes by cp.async if
// the Tile keeps its elements as they are and its pieces have 4 bytes or more, and through registers otherwise.
template <class Tile, class Source, int kThreads>
class TileLoader {
  static constexpr bool kAlongK = Source::kMajor == Major::row;
  static constexpr int kRun = Tile::kRun;
  static constexpr int kLines = kAlongK ? Tile::kRows : Tile::kDepth;
  static constexpr int kRunsPerLine = (kAlongK ? Tile::kDepth : Tile::kRows) / kRun;
  static constexpr int kThreadsPerLine = threads_per_line(kThreads, kLines, kRunsPerLine);
  static constexpr int kLinesPerPass = kThreads / kThreadsPerLine;
  static constexpr int kRunsPerPass = (kRunsPerLine + kThreadsPerLine - 1) / kThreadsPerLine;
  static constexpr int kRuns = (kLines + kLinesPerPass - 1) / kLinesPerPass * kRunsPerPass;

  using Element = typename Source::Element;
  using Run = Packed<Element, kRun>;

 public:
  static constexpr bool kAsync = kHasAsyncCopy && Tile::kKeepsElements &&
                                 (Source::kVectorized || (!Source::kInterleaved && bits_of<Element> >= 32));

  __device__ TileLoader(const Source& source, int batch, int first_row, int rows, int first_k, int end_k)
      : source_(source), batch_(batch), own_(place(threadIdx.x / kThreadsPerLine, threadIdx.x % kThreadsPerLine)) {
    at_ = {first_row + own_.row, first_k + own_.k};
    left_ = {rows - at_.row, end_k - at_.k};
    if constexpr (!Source::kImplicit)
      cursor_ = reinterpret_cast<const char*>(source.data) + source.bytes(source.offset(batch, at_.row, at_.k));
    if constexpr (!kAsync) fetch();
  }

  // Starts one of kParts shares of the next tile.
  template <int kParts>
  __device__ void start(Tile& tile, AsyncCopies& copies, int part) const {
    if constexpr (kAsync) {
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
        if (i * kParts / kRuns == part && in_tile(i)) copy_run(tile, copies, i);
      }
    }
  }

  // Completes this thread's part of the tile, and moves on. Registers are refilled at once: the barrier that follows
  // keeps the compiler from delaying those loads, so they have a whole step to arrive.
  __device__ void finish(Tile& tile) {
    if constexpr (!Source::kImplicit) cursor_ = address({0, Tile::kDepth});
    at_.k += Tile::kDepth;
    left_.k -= Tile::kDepth;
    if constexpr (!kAsync) {
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
        if (in_tile(i)) Tile::store(tile.locate(own_, step_to(i)), staged_[i]);
      }
      fetch();
    }
  }

 private:
  static __device__ constexpr Place place(int line, int run) {
    return kAlongK ? Place{line, run * kRun} : Place{run * kRun, line};
  }

  // From this thread's first run to its i-th.
  static __device__ constexpr Place step_to(int i) {
    return place(i / kRunsPerPass * kLinesPerPass, i % kRunsPerPass * kThreadsPerLine);
  }

  __device__ bool in_tile(int i) const {
    constexpr Place kOwnAtMost = place(kLinesPerPass - 1, kThreadsPerLine - 1);
    const Place step = step_to(i);
    return (kOwnAtMost.row + step.row < Tile::kRows || own_.row + step.row < Tile::kRows) &&
           (kOwnAtMost.k + step.k < Tile::kDepth || own_.k + step.k < Tile::kDepth);
  }

  // How many elements the operand has from the start of run i, along it.
  __device__ int count(int i) const {
    const Place step = step_to(i);
    if (step.row >= left_.row || step.k >= left_.k || !in_tile(i)) return 0;
    if constexpr (Source::kImplicit && Source::kVectorized)
      if (!source_.find(batch_, at_.row + step.row, at_.k + step.k).exists) return 0;
    return Source::kVectorized ? kRun : kAlongK ? left_.k - step.k : left_.row - step.row;
  }

  __device__ const char* address(Place step) const {
    if constexpr (Source::kImplicit) return source_.address(batch_, at_.row + step.row, at_.k + step.k);
    else return cursor_ + source_.bytes(source_.offset(0, step.row, step.k));
  }

  __device__ void copy_run(Tile& tile, AsyncCopies& copies, int i) const {
    constexpr int kPiece = Source::kVectorized && Tile::kSpacing == 1 ? kRun : 1;
    constexpr int kBytes = kPiece * bits_of<Element> / 8;
#pragma unroll
    for (int e = 0; e < kRun; e += kPiece) {
      const Place from = step_to(i) + (kAlongK ? Place{0, e} : Place{e, 0});
      copies.start<kBytes>(tile.locate(own_, step_to(i)) + e / kPiece * kBytes * Tile::kSpacing, address(from),
                           e < count(i));
    }
  }

  __device__ void fetch() {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      if constexpr (Source::kVectorized) staged_[i] = Run::load(count(i) > 0 ? address(step_to(i)) : kZeros);
      else staged_[i] = source_.template read<kRun>(batch_, at_.row + step_to(i).row, at_.k + step_to(i).k, count(i));
    }
  }

  const Source source_;
  const int batch_;
  const Place own_;     // this thread's first run, in the tile
  Place at_;            // the same in the operand
  Place left_;          // from there to the operand's end
  const char* cursor_;  // its address, for vectors and cp.async
  Run staged_[kAsync ? 1 : kRuns];
};

}  // namespace kb::tiled
