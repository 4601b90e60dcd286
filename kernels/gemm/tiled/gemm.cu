// gemm_simt, gemm_multistage and the sparse GEMM: they differ only in the Warp that the main loop is given.
#include "epilogue.cuh"
#include "mainloop.cuh"
#include "simt_warp.cuh"
#include "tensor_op_warp.cuh"
#include "tile_sums.cuh"

namespace kb::tiled {

// With kSplit, the grid has a row of blocks for each stretch of k.
template <class Loop, class Output, int kWarpsAtOnce, bool kSplit, int kResident>
__global__ void __launch_bounds__(Loop::kThreads, kResident)
    gemm(typename Loop::Operands operands, Output output, void* partials, unsigned* counters) {
  using Tile = TileSums<Loop, Output::kMajor, kWarpsAtOnce>;
  typename Loop::Warp warp;
  const auto block = Loop::place_block(operands);
  if (block.end_row == 0) return;
  Loop::run(operands, block, kSplit ? blockIdx.y : 0, kSplit ? gridDim.y : 1, warp);
  const typename Tile::template ToOutput<Output> to_output{output, block, operands.extents.n};
  if constexpr (kSplit) Tile::add_splits(warp, partials, counters, to_output);
  else Tile::add_slices(warp, to_output);
}

}  // namespace kb::tiled
