// Column sums of x, through three stages of cuda::pipeline. The first warp only copies, and the others only add.
#include <cooperative_groups.h>

#include <cuda/pipeline>

constexpr int kStages = 3, kWidth = 64;

__global__ void block_pipeline(const float* x, float* sums, int rows) {
  __shared__ alignas(16) float stages[kStages][kWidth];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, kStages> state;
  const bool copies = threadIdx.x < 32;
  auto pipeline = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state,
                                      copies ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer);
  const int column = copies ? 2 * threadIdx.x : threadIdx.x - 32;
  float sum = 0;
  for (int row = 0; row < rows; ++row) {
    float* const stage = stages[row % kStages];
    if (copies) {
      pipeline.producer_acquire();
      cuda::memcpy_async(stage + column, x + row * kWidth + column, cuda::aligned_size_t<8>(8), pipeline);
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      sum += stage[column];
      pipeline.consumer_release();
    }
  }
  if (!copies) sums[column] = sum;
}

// Each thread has a pipeline of its own.
__global__ void thread_pipeline(const float* x, float* sums, int rows) {
  __shared__ float stages[kStages][kWidth];
  auto pipeline = cuda::make_pipeline();
  float sum = 0;
  for (int row = 0, fetched = 0; row < rows; ++row) {
    for (; fetched < min(row + kStages, rows); ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&stages[fetched % kStages][threadIdx.x], x + fetched * kWidth + threadIdx.x, 4, pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum += stages[row % kStages][threadIdx.x];
    pipeline.consumer_release();
  }
  sums[threadIdx.x] = sum;
}

// An aligned copy by the whole block, on a barrier, becomes one bulk copy.
__global__ void bulk_barrier(const float* x, float* sums, int rows) {
  __shared__ alignas(16) float stage[kWidth];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const auto block = cooperative_groups::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, kWidth);
  block.sync();
  float sum = 0;
  for (int row = 0; row < rows; ++row) {
    cuda::memcpy_async(block, stage, x + row * kWidth, cuda::aligned_size_t<16>(sizeof stage), barrier);
    barrier.arrive_and_wait();
    sum += stage[threadIdx.x];
    block.sync();
  }
  sums[threadIdx.x] = sum;
}
