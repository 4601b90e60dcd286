// gemm_simt, gemm_multistage and the sparse GEMM: they differ only in the Warp that the main loop is given.
#include "epilogue.cuh"
#include "mainloop.cuh"
#include "simt_warp.cuh"
#include "tensor_op_warp.cuh"

namespace kb::tiled {

template <class Loop, class Output>
__global__ void __launch_bounds__(Loop::kThreads) gemm(typename Loop::Operands operands, Output output) {
  static_assert(Loop::kSlices == 1);
  typename Loop::Warp warp;
  const auto at = Loop::run(operands, 0, 1, warp);
  warp.template for_each_run<Output::kMajor>([&](int row, int column, const auto& sums) {
    output.store(at, at.row + row, at.column + column, operands.extents.n, sums);
  });
}

}  // namespace kb::tiled
