// A GEMM in two launches, for k shared among a block's warps (sliced-K) or among the grid's rows of blocks (split-K).
// Each share writes its own partial sum, and the second launch adds them in a fixed order.
#include "epilogue.cuh"
#include "mainloop.cuh"
#include "simt_warp.cuh"
#include "tensor_op_warp.cuh"

namespace kb::tiled {

// A partial sum is a packed row-major batch x m x n tensor of the accumulator's type.
template <class Loop>
__global__ void __launch_bounds__(Loop::kThreads)
    multiply_shares(typename Loop::Operands operands, typename Loop::Warp::Accumulator* const* partials) {
  typename Loop::Warp warp;
  const auto at = Loop::run(operands, blockIdx.y, gridDim.y, warp);
  const Extents extents = operands.extents;
  auto* const partial = partials[blockIdx.y * Loop::kSlices + at.slice] + s64(at.batch) * extents.m * extents.n;
  warp.template for_each_run<Major::row>([&](int row, int column, const auto& sums) {
    row += at.row, column += at.column;
#pragma unroll
    for (int i = 0; i < sums.kSize; ++i) {
      if (row < extents.m && column + i < extents.n) partial[s64(row) * extents.n + column + i] = sums.values[i];
    }
  });
}

template <class Accumulator, class Output>
__global__ void add_shares(const Accumulator* const* partials, int shares, Extents extents, int batch, Output output) {
  const s64 index = s64(blockIdx.x) * blockDim.x + threadIdx.x, matrix = s64(extents.m) * extents.n;
  if (index >= batch * matrix) return;
  Arithmetic<Accumulator> sum{};
#pragma unroll 4
  for (int share = 0; share < shares; ++share) sum += convert<Arithmetic<Accumulator>>(partials[share][index]);
  output.store(index / matrix, index % matrix / extents.n, index % extents.n, extents, Sums<decltype(sum), 1>{sum});
}

}  // namespace kb::tiled
