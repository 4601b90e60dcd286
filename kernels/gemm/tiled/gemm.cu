// gemm_simt, gemm_multistage and the sparse GEMM: they differ only in the Warp that the main loop is given.
#include "epilogue.cuh"
#include "mainloop.cuh"
#include "simt_warp.cuh"
#include "tensor_op_warp.cuh"
#include "tile_sums.cuh"

namespace kb::tiled {

// With kSplit, the grid has a row of blocks for each stretch of k. With no warps at once in shared memory, each thread
// stores its own sums.
template <class Loop, class Output, int kWarpsAtOnce, bool kSplit, int kResident>
__global__ void __launch_bounds__(Loop::kThreads, kResident)
    gemm(typename Loop::Operands operands, Output output, void* partials, unsigned* counters) {
  typename Loop::Warp warp;
  const auto block = Loop::place_block(operands);
  if (block.end_row == 0) return;
  const auto own = Loop::run(operands, block, kSplit ? blockIdx.y : 0, kSplit ? gridDim.y : 1, warp);
  const int n = operands.extents.n;
  if constexpr (kWarpsAtOnce == 0) {
    static_assert(!kSplit && Loop::kSlices == 1);
    warp.template for_each_run<Output::kMajor>([&](int row, int column, const auto& sums) {
      output.store(own, own.row + row, own.column + column, n, sums, {});
    });
  } else {
    using Tile = TileSums<Loop, Output::kMajor, kWarpsAtOnce>;
    const typename Tile::template ToOutput<Output> to_output{output, block, n};
    if constexpr (kSplit) Tile::add_splits(warp, partials, counters, to_output);
    else Tile::add_slices(warp, to_output);
  }
}

}  // namespace kb::tiled
