// gemm_sliced_k: each slice of a block's k writes its own partial sum, and a second launch adds them in a fixed order.
// That launch also does the gating for every tiled GEMM, since gating joins columns that lie in different tiles.
#include "epilogue.cuh"
#include "mainloop.cuh"
#include "simt_warp.cuh"
#include "tensor_op_warp.cuh"

namespace kb::tiled {

constexpr int kMostShares = 1024;

// A partial sum is a packed row-major batch x m x n tensor of the accumulator's type.
template <class Loop>
__global__ void __launch_bounds__(Loop::kThreads)
    multiply_shares(typename Loop::Operands operands, typename Loop::Warp::Accumulator* const* partials) {
  typename Loop::Warp warp;
  const auto block = Loop::place_block(operands);
  if (block.end_row == 0) return;
  const auto at = Loop::run(operands, block, 0, 1, warp);
  const Extents extents = operands.extents;
  auto* const partial = partials[at.slice] + s64(at.batch) * extents.m * extents.n;
  warp.template for_each_run<Major::row>([&](int row, int column, const auto& sums) {
    row += at.row, column += at.column;
#pragma unroll
    for (int i = 0; i < sums.kSize; ++i) {
      if (row < at.end_row && column + i < extents.n) partial[s64(row) * extents.n + column + i] = sums.values[i];
    }
  });
}

template <class Accumulator, class Output, class Grouping>
__global__ void add_shares(const Accumulator* const* partials, int shares, Extents extents, int batches, Output output,
                           Grouping groups) {
  __shared__ const Accumulator* starts[kMostShares];
  for (int share = threadIdx.x; share < shares; share += blockDim.x) starts[share] = partials[share];
  __syncthreads();

  const int columns = Output::kGated ? extents.n / 2 : extents.n;
  const s64 index = s64(blockIdx.x) * blockDim.x + threadIdx.x, line = index / columns;
  if (line >= s64(batches) * extents.m) return;
  const int batch = line / extents.m, column = index % columns;
  int row = line % extents.m;
  Part part{batch, batch, extents.m};
  if constexpr (is_given<Grouping>) part = groups.find_tile(row, 1, extents.m, row);
  if (part.end_row == 0) return;

  const auto total = [&](int column) {
    Arithmetic<Accumulator> sum{};
#pragma unroll 8
    for (int share = 0; share < shares; ++share)
      sum += convert<Arithmetic<Accumulator>>(starts[share][line * extents.n + column]);
    return sum;
  };
  if constexpr (Output::kGated)
    output.store_gated(part, row, column, extents.n, total(column), total(column + columns));
  else
    store_one(output, part, row, column, extents.n, total(column));
}

}  // namespace kb::tiled
