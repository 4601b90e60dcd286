// gemv: a few vectors times a matrix whose lines run along k. That is only a stream of memory, so each block reads a
// few neighbouring lines from end to end, straight into registers. DRAM then sees the matrix almost in order.
#include "epilogue.cuh"
#include "gemv_warp.cuh"

namespace kb::tiled {

// The vectors are A's rows and the lines B's columns; with kSwapped, B's columns and A's rows. A block takes kLines.
// With gating, half of those are the gate's, and half the value's.
template <class Source, class Warp, class Output, bool kSwapped, int kResident>
__global__ void __launch_bounds__(32 * Warp::kWarps, kResident)
    gemv(Extents extents, Source vectors, Source matrix, Output output) {
  using Sum = typename Warp::Sum;
  using Run = typename Warp::Run;
  constexpr int kLines = Warp::kLines, kWarps = Warp::kWarps, kSums = Warp::kVectors * kLines;
  constexpr int kRun = 16 / sizeof(typename Source::Element);
  constexpr int kWays = Output::kGated ? 2 : 1, kOwnLines = kLines / kWays;
  static_assert(kSums <= 32 && kOwnLines > 0 && !(kSwapped && Output::kGated));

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

  // Those past an edge repeat the last.
  const auto start = [&](Source of, int line) {
    return reinterpret_cast<const Run*>(of.data + of.offset(batch, line, 0));
  };
  const auto vector_at = [&](int i) { return start(vectors, min(i, vector_count - 1)); };
  const auto line_at = [&](unsigned i) {
    return start(matrix, min(first_line + int(i % kOwnLines), line_count - 1) + i / kOwnLines * line_count);
  };
  __shared__ Sum of_warps[kWarps][kSums];
  Warp::add_up(vector_at, line_at, unsigned(extents.k) / kRun, of_warps[threadIdx.x / 32]);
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
