// NVIDIA's device libraries. A macro picks one, as each takes seconds to compile.
#ifdef WITH_CUB
#include <cub/cub.cuh>

__global__ void k(int* keys, int* sums) {
  using Load = cub::BlockLoad<int, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<int, 128, 4>;
  using Scan = cub::BlockScan<int, 128>;
  __shared__ union {
    Load::TempStorage load;
    Sort::TempStorage sort;
    Scan::TempStorage scan;
  } storage;
  int items[4];
  keys += 512 * blockIdx.x, sums += 512 * blockIdx.x;
  Load(storage.load).Load(keys, items);
  __syncthreads();
  Sort(storage.sort).Sort(items);
  __syncthreads();
  cub::StoreDirectBlocked(threadIdx.x, keys, items);
  Scan(storage.scan).InclusiveSum(items, items);
  cub::StoreDirectBlocked(threadIdx.x, sums, items);
}
#endif

#ifdef WITH_CUTE
#include <cute/tensor.hpp>

// Transposes 32 x 64 through a swizzled tile.
__global__ void k(float* out, const float* in) {
  using namespace cute;
  __shared__ float storage[32 * 64];
  const auto rows = make_layout(Shape<_32, _64>{}, LayoutRight{});
  Tensor tile = make_tensor(make_smem_ptr(storage), composition(Swizzle<5, 0, 6>{}, rows));
  Tensor source = make_tensor(make_gmem_ptr(in), rows);
  Tensor target = make_tensor(make_gmem_ptr(out), Shape<_32, _64>{});
  const auto along = make_layout(Shape<_4, _32>{}, LayoutRight{});
  const auto down = make_layout(Shape<_32, _4>{});
  copy(local_partition(source, along, threadIdx.x), local_partition(tile, along, threadIdx.x));
  __syncthreads();
  copy(local_partition(tile, down, threadIdx.x), local_partition(target, down, threadIdx.x));
}
#endif

#ifdef WITH_LIBCUDACXX
#include <cuda/atomic>
#include <cuda/barrier>

// A block rotates its values, and then adds them to the total of the blocks before it.
__global__ void k(int* values, int* totals) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ int ring[96], sum;
  const int t = threadIdx.x;
  if (t == 0) init(&barrier, 96), sum = 0;
  __syncthreads();
  int value = values[96 * blockIdx.x + t];
  for (int round = 0; round < 5; ++round) {
    ring[t] = value;
    barrier.wait(barrier.arrive());
    value = ring[(t + 7) % 96];
    barrier.arrive_and_wait();
  }
  values[96 * blockIdx.x + t] = value;
  cuda::atomic_ref<int, cuda::thread_scope_block>(sum).fetch_add(value);
  barrier.arrive_and_wait();
  if (t) return;
  using Total = cuda::atomic_ref<int, cuda::thread_scope_device>;
  Total(totals[blockIdx.x]).wait(0);
  Total(totals[blockIdx.x + 1]).store(Total(totals[blockIdx.x]).load() + sum, cuda::memory_order_release);
}
#endif

#ifdef WITH_GROUPS
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

__global__ void k(int* out) {
  namespace cg = cooperative_groups;
  const auto tile = cg::tiled_partition<128>(cg::this_thread_block());
  const int t = threadIdx.x;
  out[2 * t] = cg::reduce(tile, t, cg::plus<int>());
  const auto alike = cg::labeled_partition(cg::tiled_partition<32>(tile), t % 3);
  out[2 * t + 1] = cg::reduce(alike, t, cg::greater<int>());
}
#endif
