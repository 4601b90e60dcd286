#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>
#include <cuda/pipeline>

#include "common.cuh"

namespace cg = cooperative_groups;

KERNEL(right_cub) {
  using Scan = cub::BlockScan<int, 128>;
  using Sort = cub::BlockRadixSort<int, 128, 1, float>;
  using Reduce = cub::BlockReduce<float, 128, cub::BLOCK_REDUCE_RAKING>;
  __shared__ union {
    Scan::TempStorage scan;
    Sort::TempStorage sort;
    Reduce::TempStorage reduce;
  } storage;
  int key[1];
  Scan(storage.scan).ExclusiveSum(1, key[0]);
  __syncthreads();
  float value[] = {x[THEIRS(77)]};
  key[0] ^= 77;
  Sort(storage.sort).Sort(key, value);
  __syncthreads();
  const float sum = Reduce(storage.reduce).Sum(value[0], 100);
  y[I] = value[0], w[I] = sum;
}

KERNEL(race_cub_storage_is_reused_at_once) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage storage;
  w[I] = Reduce(storage).Sum(x[I]);
  w[I] += Reduce(storage).Sum(-x[I]);  // !
  y[I] = x[I];
}

KERNEL(right_groups_pipelines_and_barriers) {
  __shared__ alignas(16) float s[2][128];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const auto block = cg::this_thread_block();
  if (T == 0) init(&barrier, 128);
  auto pipeline = cuda::make_pipeline(block, &state);
  float value = 0;
  for (int turn = 0; turn < 4; ++turn) {
    pipeline.producer_acquire();
    cuda::memcpy_async(block, s[turn % 2], x + I - T, cuda::aligned_size_t<16>(512), pipeline);
    pipeline.producer_commit();
    pipeline.consumer_wait();
    value += s[turn % 2][PARTNER(64)];
    pipeline.consumer_release();
  }
  barrier.arrive_and_wait();
  cuda::memcpy_async(block, s[0], x + I - T, cuda::aligned_size_t<16>(512), barrier);
  barrier.arrive_and_wait();
  cg::memcpy_async(block, s[1], x + I - T, 512);
  cg::wait(block);
  w[I] = s[0][T] == s[1][T] ? s[1][T] : 0;
  value = cg::reduce(cg::tiled_partition<64>(block), value, cg::plus<float>());
  cg::this_grid().sync();
  y[THEIRS(300)] = w[THEIRS(300)], flags[I] = value;
}
