// conv2d_direct, for groups too narrow to fill a tile: depthwise above all. Neighbouring threads take neighbouring
// groups, and so neighbouring channels. Each sums kRows x kColumns results of its group, straight from global memory.
#include "../gemm/tiled/epilogue.cuh"
#include "../gemm/tiled/simt_warp.cuh"
#include "implicit.cuh"

namespace kb::conv {

constexpr int kUnrolled = UNROLLED;

struct Work {
  int m, n, k, groups, splits;
};

// With several splits, each row of the grid sums a stretch of k into a partial sum that tiled::add_shares takes.
template <class A, class B, class Instruction, class Output, int kRows, int kColumns>
__global__ void __launch_bounds__(THREADS)
    direct(A a, B b, Work given, Output output, typename Instruction::Accumulator* partials) {
  using Accumulator = typename Instruction::Accumulator;
  const auto [m, n, k, groups, splits] = known<WORK>(given);
  const u64 thread = u64(blockIdx.x) * THREADS + threadIdx.x, tile = thread / groups;
  const unsigned across = (n + kColumns - 1) / kColumns;
  if (tile / across * kRows >= m) return;
  const int group = thread % groups, row = tile / across * kRows, column = tile % across * kColumns;
  const int split = splits > 1 ? blockIdx.y : 0, first = s64(k) * split / splits, end = s64(k) * (split + 1) / splits;

  typename Instruction::Sum sums[kRows][kColumns] = {};
#pragma unroll kUnrolled
  for (int term = first; term < end; ++term) {
    typename Instruction::Word left[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) left[i] = Instruction::word(a.template read<1>(group, row + i, term, m - row - i), 0);
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      const auto right = Instruction::word(b.template read<1>(group, column + j, term, n - column - j), 0);
#pragma unroll
      for (int i = 0; i < kRows; ++i) sums[i][j] = Instruction::multiply_add(left[i], right, sums[i][j]);
    }
  }

#pragma unroll
  for (int i = 0; i < kRows; ++i)
#pragma unroll
    for (int j = 0; j < kColumns; ++j) {
      const Accumulator sum = convert<Accumulator>(sums[i][j]);
      if (row + i >= m || column + j >= n) continue;
      if (splits > 1) partials[((s64(split) * groups + group) * m + row + i) * n + column + j] = sum;
      else tiled::store_one(output, {group, group, m}, row + i, column + j, n, sum);
    }
}

}  // namespace kb::conv
