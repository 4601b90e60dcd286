// From a block's warps to whole sums. They pass through shared memory, where the stages were, so that every layout of D
// is written in whole lines. Partial sums are always added in the same order.
#pragma once

#include "mainloop.cuh"

namespace kb::tiled {

// The tile is a list of runs along kMajor, warp by warp. Shared memory holds every slice of kWarpsAtOnce warps.
template <class Loop, Major kMajor, int kWarpsAtOnce>
class TileSums {
  using Warp = typename Loop::Warp;
  using Sum = Arithmetic<typename Warp::Accumulator>;
  static constexpr int kRun = 16 / sizeof(Sum);
  using Run = Packed<Sum, kRun>;

  static constexpr bool kAlongN = kMajor == Major::row;
  static constexpr int kLines = kAlongN ? Warp::kM : Warp::kN, kRunsInLine = (kAlongN ? Warp::kN : Warp::kM) / kRun;
  static constexpr int kPitch = kRunsInLine + (kAlongN ? 2 : 1);  // so that a warp's stores seldom meet in a bank
  static constexpr int kWarps = Loop::kWarpsM * Loop::kWarpsN, kRunsInWarp = kLines * kRunsInLine;
  static constexpr int kRuns = kWarps * kRunsInWarp;
  static_assert(kWarps % kWarpsAtOnce == 0);

 public:
  template <class Output>
  struct ToOutput {
    const Output& output;
    typename Loop::Position block;
    int n;

    __device__ auto fetch(unsigned run) const {
      return output.template fetch<kRun>(block, block.row + row_of(run), block.column + column_of(run), n);
    }
    template <class Fetched>
    __device__ void store(unsigned run, const Sums<Sum, kRun>& sums, const Fetched& old) const {
      output.store(block, block.row + row_of(run), block.column + column_of(run), n, sums, old);
    }
  };

  template <class Destination>
  static __device__ void add_slices(const Warp& warp, Destination to) {
    const auto staged = reinterpret_cast<Run(*)[kWarpsAtOnce * kLines][kPitch]>(tiled_shared);
    const unsigned own = threadIdx.x / 32 % kWarps, own_slice = threadIdx.x / 32 / kWarps;
#pragma unroll 1
    for (int first = 0; first < kWarps; first += kWarpsAtOnce) {
      __syncthreads();
      if (own - first < kWarpsAtOnce) {
        warp.template for_each_run<kMajor>([&](int row, int column, auto sums) {
          Packed<Sum, decltype(sums)::kSize> run;
#pragma unroll
          for (int i = 0; i < sums.kSize; ++i) run.units[i] = convert<Sum>(sums.values[i]);
          Run* const line = staged[own_slice][(own - first) * kLines + (kAlongN ? row : column)];
          run.store(reinterpret_cast<Sum*>(line) + (kAlongN ? column : row));
        });
      }
      __syncthreads();
      const auto part = [&](int slice, unsigned run) { return staged[slice][run / kRunsInLine][run % kRunsInLine]; };
      add_up<kWarpsAtOnce * kRunsInWarp, Loop::kSlices>(first * kRunsInWarp, Loop::kSlices, part, to);
    }
  }

  // The last of a tile's blocks to finish adds them all, so none waits for another. Counters start and end at zero.
  template <class Destination>
  static __device__ void add_splits(const Warp& warp, void* partials, unsigned* counters, Destination to) {
    Run* const splits = static_cast<Run*>(partials) + u64(blockIdx.x) * gridDim.y * kRuns;
    add_slices(warp, ToPartial{splits + u64(blockIdx.y) * kRuns});
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && count_arrival(counters + blockIdx.x) == gridDim.y - 1)) return;
    add_up<kRuns, 16>(0, gridDim.y, [&](int split, unsigned run) { return splits[u64(split) * kRuns + run]; }, to);
  }

 private:
  struct ToPartial {
    Run* runs;

    __device__ Absent fetch(unsigned) const { return {}; }
    __device__ void store(unsigned run, const Sums<Sum, kRun>& sums, Absent) const { runs[run] = bit_cast<Run>(sums); }
  };

  static __device__ int row_of(unsigned run) {
    return run / kRunsInWarp % Loop::kWarpsM * Warp::kM + (kAlongN ? line_of(run) : run % kRunsInLine * kRun);
  }
  static __device__ int column_of(unsigned run) {
    return run / kRunsInWarp / Loop::kWarpsM * Warp::kN + (kAlongN ? run % kRunsInLine * kRun : line_of(run));
  }
  static __device__ unsigned line_of(unsigned run) { return run / kRunsInLine % kLines; }

  static __device__ unsigned count_arrival(unsigned* counter) {
    unsigned before;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before) : "l"(counter), "r"(gridDim.y - 1) : "memory");
    return before;
  }

  // Sends kCount runs from `first`, each the sum of its parts. A thread takes several, to wait once for all.
  template <int kCount, int kMostParts, class Read, class Destination>
  static __device__ void add_up(unsigned first, int parts, Read part, Destination to) {
    constexpr int kEach = (kCount + Loop::kThreads - 1) / Loop::kThreads, kBatch = kEach < 4 ? kEach : 4;
    constexpr int kPartsAtOnce = kMostParts < 16 / kBatch ? kMostParts : 16 / kBatch;
#pragma unroll 1
    for (unsigned start = threadIdx.x; start < kCount; start += kBatch * Loop::kThreads) {
      const auto nth = [&](int i) { return start + i * Loop::kThreads; };
      const auto exists = [&](int i) { return kCount % (kBatch * Loop::kThreads) == 0 || nth(i) < kCount; };
      decltype(to.fetch(0)) old[kBatch];
      Sums<Sum, kRun> totals[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        if (exists(i)) old[i] = to.fetch(first + nth(i));
#pragma unroll 1
      for (int first_part = 0; first_part < parts; first_part += kPartsAtOnce) {
        Run runs[kPartsAtOnce][kBatch] = {};
#pragma unroll
        for (int at = 0; at < kPartsAtOnce * kBatch; ++at)
          if (first_part + at / kBatch < parts && exists(at % kBatch))
            runs[at / kBatch][at % kBatch] = part(first_part + at / kBatch, nth(at % kBatch));
#pragma unroll
        for (int at = 0; at < kPartsAtOnce * kBatch * kRun; ++at)
          totals[at / kRun % kBatch].values[at % kRun] += runs[at / kRun / kBatch][at / kRun % kBatch].units[at % kRun];
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        if (exists(i)) to.store(first + nth(i), totals[i], old[i]);
    }
  }
};

}  // namespace kb::tiled
