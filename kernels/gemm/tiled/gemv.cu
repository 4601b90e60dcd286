// gemv: a few vectors times a matrix whose lines run along k. That is only a stream of memory, so each block reads a
// few neighbouring lines from end to end, straight into registers. DRAM then sees the matrix almost in order.
#include "epilogue.cuh"
#include "simt_warp.cuh"

namespace kb::tiled {

template <class T>
__device__ inline T from_lane_across(T value, int distance) {
  auto words = bit_cast<Packed<u32, sizeof(T) / 4>>(value);
#pragma unroll
  for (u32& word : words.units) word = __shfl_xor_sync(~0u, word, distance);
  return bit_cast<T>(words);
}

// Adds each of the sums over the warp, and returns number lane / (32 / kCount). Lanes halve their share at each
// exchange, which takes about one shuffle for a sum, and not five.
template <int kCount, int kDistance = 16, class Sum>
__device__ __forceinline__ Sum add_over_warp(Sum* sums) {
  if constexpr (kDistance == 0) {
    return sums[0];
  } else if constexpr (kCount == 1) {
    sums[0] += from_lane_across(sums[0], kDistance);
    return add_over_warp<1, kDistance / 2>(sums);
  } else {
    const bool keeps_upper = threadIdx.x & kDistance;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      const Sum lower = sums[i], upper = sums[i + kCount / 2];
      sums[i] = keeps_upper ? upper : lower;
      sums[i] += from_lane_across(keeps_upper ? lower : upper, kDistance);
    }
    return add_over_warp<kCount / 2, kDistance / 2>(sums);
  }
}

// It is read once, so it passes by the L1, where the vectors stay.
template <class Run>
__device__ inline Run load_once(const Run* from) {
  uint4 words;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w) : "l"(from));
  return bit_cast<Run>(words);
}

// The vectors are A's rows and the lines B's columns; with kSwapped, B's columns and A's rows. A block takes kLines,
// and its warps take turns along k. With gating, half of those are the gate's, and half the value's.
template <class Source, class Sum, class Output, bool kSwapped, int kVectors, int kLines, int kWarps, int kResident>
__global__ void __launch_bounds__(32 * kWarps, kResident)
    gemv(Extents extents, Source vectors, Source matrix, Output output) {
  constexpr int kRun = 16 / sizeof(typename Source::Element), kSums = kVectors * kLines;
  constexpr int kWays = Output::kGated ? 2 : 1, kOwnLines = kLines / kWays;
  static_assert(kSums <= 32 && 32 % kSums == 0 && kOwnLines > 0 && !(kSwapped && Output::kGated));
  using Run = Packed<typename Source::Element, kRun>;

  const int batch = blockIdx.y, first_line = blockIdx.x * kOwnLines;
  const int vector_count = kSwapped ? extents.n : extents.m, line_count = kSwapped ? extents.m : extents.n / kWays;
  const Part part{batch, batch, extents.m};
  const int own_vector = threadIdx.x / kOwnLines, own_line = first_line + threadIdx.x % kOwnLines;
  const int row = kSwapped ? own_line : own_vector, column = kSwapped ? own_vector : own_line;
  const bool stores = own_vector < vector_count && own_line < line_count;
  decltype(output.template fetch<1>(part, 0, 0, 0)) old{};
  if (stores) old = output.template fetch<1>(part, row, column, extents.n);
  if constexpr (Output::kFused)
    if (stores) output.prefetch(part, row, column, extents.n);

  const Run *line_at[kLines], *vector_at[kVectors];  // those past an edge repeat the last
  const auto start = [&](Source of, int line) {
    return reinterpret_cast<const Run*>(of.data + of.offset(batch, line, 0));
  };
#pragma unroll
  for (int i = 0; i < kLines; ++i)
    line_at[i] = start(matrix, min(first_line + i % kOwnLines, line_count - 1) + i / kOwnLines * line_count);
#pragma unroll
  for (int i = 0; i < kVectors; ++i) vector_at[i] = start(vectors, min(i, vector_count - 1));

  Sum sums[kSums] = {};
#pragma unroll 1
  for (unsigned run = threadIdx.x; run < unsigned(extents.k) / kRun; run += 32 * kWarps) {
    Run lines[kLines], factors[kVectors];
#pragma unroll
    for (int i = 0; i < kLines; ++i) lines[i] = load_once(line_at[i] + run);
#pragma unroll
    for (int i = 0; i < kVectors; ++i) factors[i] = vector_at[i][run];
#pragma unroll
    for (int e = 0; e < kRun; ++e) {
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        const Sum factor = convert<Sum>(factors[i / kLines].get(e));
        sums[i] = Fma<Sum>::multiply_add(factor, convert<Sum>(lines[i % kLines].get(e)), sums[i]);
      }
    }
  }

  __shared__ Sum of_warps[kWarps][kSums];
  const Sum of_warp = add_over_warp<kSums>(sums);
  if (threadIdx.x % (32 / kSums) == 0) of_warps[threadIdx.x / 32][threadIdx.x % 32 / (32 / kSums)] = of_warp;
  __syncthreads();
  if (!stores) return;

  const auto total = [&](int way) {
    Sum sum{};
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp)
      sum += of_warps[warp][own_vector * kLines + way * kOwnLines + threadIdx.x % kOwnLines];
    return sum;
  };
  if constexpr (Output::kGated) output.store_gated(part, row, column, extents.n, total(0), total(1));
  else output.store(part, row, column, extents.n, Sums<Sum, 1>{total(0)}, old);
}

}  // namespace kb::tiled
