// D = A B in bf16 by CUTLASS's device API, for Hopper. A and D are row-major, and B is column-major.
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <stdexcept>

using bf16 = cutlass::bfloat16_t;
using cutlass::layout::ColumnMajor, cutlass::layout::RowMajor;
using cute::Int, cute::Shape;
constexpr int kAlignment = 8;  // TMA moves 16 bytes

template <class Tile, class Cluster>
struct Hopper {
  using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
      float, float, void, RowMajor, kAlignment, bf16, RowMajor, kAlignment,
      cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
  using Stages = cutlass::gemm::collective::StageCountAutoCarveout<int(sizeof(typename Epilogue::SharedStorage))>;
  using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, bf16, RowMajor, kAlignment, bf16, ColumnMajor, kAlignment,
      float, Tile, Cluster, Stages, cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
  using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int>, Mainloop, Epilogue>;
  using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;
};

template <int TileM, int TileN, int ClusterM>
cutlass::Status cutlass_gemm(int m, int n, int k, const bf16* a, const bf16* b, bf16* d, cudaStream_t stream) {
  using Gemm = Hopper<Shape<Int<TileM>, Int<TileN>, Int<64>>, Shape<Int<ClusterM>, Int<1>, Int<1>>>::Gemm;
  const auto rows_of = [](int64_t length) { return cute::make_stride(length, Int<1>(), int64_t(0)); };
  typename Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                                     {m, n, k},
                                     {a, rows_of(k), b, rows_of(k)},
                                     {{1.0f, 0.0f}, nullptr, rows_of(n), d, rows_of(n)}};

  int device, major;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  if (major != 9) throw std::invalid_argument("this kernel is for Hopper");
  if (Gemm::can_implement(arguments) != cutlass::Status::kSuccess)
    throw std::invalid_argument("n and k must be multiples of 8");
  return Gemm().run(arguments, nullptr, stream);
}
