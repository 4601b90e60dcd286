#include <cooperative_groups.h>
#include <cuda.h>

namespace cg = cooperative_groups;

constexpr int kRows = 8, kColumns = 32;

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void load_box_and_wait(const CUtensorMap* map, void* box, int bytes, int column, int row) {
  __shared__ alignas(8) unsigned long long barrier;
  unsigned at = shared_address(&barrier);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n fence.proxy.async.shared::cta;" ::"r"(at));
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at), "r"(bytes));
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(shared_address(box)), "l"(map), "r"(column), "r"(row), "r"(at) : "memory");
  }
  __syncthreads();
  asm volatile("{ .reg .pred p; wait: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], 0; @!p bra wait; }" ::"r"(at)
               : "memory");
}

__device__ void copy_box(const CUtensorMap* map, float* y, int columns) {
  __shared__ alignas(128) float box[kRows][kColumns];
  int row = blockIdx.y * kRows, column = blockIdx.x * kColumns;
  load_box_and_wait(map, box, sizeof box, column, row);
  for (int r = 0; r < kRows; ++r) y[(row + r) * columns + column + threadIdx.x] = box[r][threadIdx.x];
}

__global__ void tma_by_value(const __grid_constant__ CUtensorMap map, float* y, int columns) {
  copy_box(&map, y, columns);
}

__global__ void tma_by_pointer(const CUtensorMap* map, float* y, int columns) { copy_box(map, y, columns); }

// Each block takes the row that the other block of its cluster holds in shared memory.
__global__ void swap_in_cluster(const float* x, float* y) {
  __shared__ float row[64];
  cg::cluster_group cluster = cg::this_cluster();
  row[threadIdx.x] = x[blockIdx.x * 64 + threadIdx.x];
  cluster.sync();
  y[blockIdx.x * 64 + threadIdx.x] = cluster.map_shared_rank(row, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync();
}

// Reverses through global memory, which needs every block to have written before any reads.
__global__ void reverse_in_grid(const float* x, float* staged, float* y, int n) {
  cg::grid_group grid = cg::this_grid();
  for (int i = grid.thread_rank(); i < n; i += grid.size()) staged[i] = x[i];
  grid.sync();
  for (int i = grid.thread_rank(); i < n; i += grid.size()) y[i] = staged[n - 1 - i];
}
