// D = A * B in CuTe, a tile of 64 x 64 to a block. A and B are contiguous in K, and D in N.
#include <cute/tensor.hpp>

using namespace cute;

using Square = Shape<_64, _64>;
using Stage = decltype(tile_to_shape(GMMA::Layout_K_SW128_Atom<half_t>{}, Square{}));

template <class T>
__device__ auto tile_of(T* matrix, int columns, int down, int across) {
  return make_tensor(make_gmem_ptr(matrix + 64 * (down * columns + across)), Square{}, make_stride(columns, _1{}));
}

// cp.async, ldmatrix and mma.
__global__ void on_mma(const half_t* a, const half_t* b, float* d, int n, int k) {
  __shared__ alignas(1024) half_t stages[2][cosize_v<Stage>];
  Tensor staged_a = make_tensor(make_smem_ptr(stages[0]), Stage{});
  Tensor staged_b = make_tensor(make_smem_ptr(stages[1]), Stage{});
  const auto fetch = make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>, half_t>{},
                                     Layout<Shape<_16, _8>, Stride<_8, _1>>{}, Layout<Shape<_1, _8>>{});
  const auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{}, Tile<_32, _32, _16>{});
  const auto load_a = make_tiled_copy_A(Copy_Atom<SM75_U32x4_LDSM_N, half_t>{}, mma);
  const auto load_b = make_tiled_copy_B(Copy_Atom<SM75_U32x4_LDSM_N, half_t>{}, mma);
  const auto fetcher = fetch.get_slice(threadIdx.x);
  const auto thread = mma.get_slice(threadIdx.x);
  Tensor mine = thread.partition_C(tile_of(d, n, blockIdx.x, blockIdx.y));
  Tensor sums = thread.make_fragment_C(mine);
  Tensor held_a = thread.partition_fragment_A(staged_a);
  Tensor held_b = thread.partition_fragment_B(staged_b);
  clear(sums);
  for (int step = 0; step < k / 64; ++step) {
    copy(fetch, fetcher.partition_S(tile_of(a, k, blockIdx.x, step)), fetcher.partition_D(staged_a));
    copy(fetch, fetcher.partition_S(tile_of(b, k, blockIdx.y, step)), fetcher.partition_D(staged_b));
    cp_async_fence();
    cp_async_wait<0>();
    __syncthreads();
    copy(load_a, load_a.get_slice(threadIdx.x).partition_S(staged_a), load_a.get_slice(threadIdx.x).retile_D(held_a));
    copy(load_b, load_b.get_slice(threadIdx.x).partition_S(staged_b), load_b.get_slice(threadIdx.x).retile_D(held_b));
    gemm(mma, held_a, held_b, sums);
    __syncthreads();
  }
  copy(sums, mine);
}

// TMA and wgmma.
__global__ void on_wgmma(const __grid_constant__ TmaDescriptor a, const __grid_constant__ TmaDescriptor b, float* d,
                         int n, int k) {
  __shared__ alignas(1024) half_t stages[2][cosize_v<Stage>];
  __shared__ uint64_t full;
  auto mma = make_tiled_mma(SM90_64x64x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::K>{});
  const auto thread = mma.get_slice(threadIdx.x);
  Tensor mine = thread.partition_C(tile_of(d, n, blockIdx.x, blockIdx.y));
  Tensor sums = thread.make_fragment_C(mine);
  Tensor staged_a = thread.partition_fragment_A(make_tensor(make_smem_ptr(stages[0]), Stage{}));
  Tensor staged_b = thread.partition_fragment_B(make_tensor(make_smem_ptr(stages[1]), Stage{}));
  clear(sums);
  if (threadIdx.x == 0) initialize_barrier(full);
  for (int step = 0; step < k / 64; ++step) {
    __syncthreads();
    if (threadIdx.x == 0) {
      const auto hint = uint64_t(TMA::CacheHintSm90::EVICT_NORMAL);
      set_barrier_transaction_bytes(full, sizeof stages);
      SM90_TMA_LOAD_2D::copy(&a, &full, hint, stages[0], 64 * step, 64 * blockIdx.x);
      SM90_TMA_LOAD_2D::copy(&b, &full, hint, stages[1], 64 * step, 64 * blockIdx.y);
    }
    wait_barrier(full, step % 2);
    warpgroup_fence_operand(sums);
    warpgroup_arrive();
    gemm(mma, staged_a, staged_b, sums);
    warpgroup_commit_batch();
    warpgroup_wait<0>();
    warpgroup_fence_operand(sums);
  }
  copy(sums, mine);
}
