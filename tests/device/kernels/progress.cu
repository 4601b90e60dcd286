// Threads that wait for each other.
__global__ void lock(int* count, int* mutex) {
  while (atomicCAS(mutex, 0, 1)) {}
  __threadfence();
  *static_cast<volatile int*>(count) = *static_cast<volatile int*>(count) + 1;
  __threadfence();
  atomicExch(mutex, 0);
}

// Each lane waits for the one above it, and counts its tries, so that no two tries are alike.
__global__ void relay(int* order, volatile int* turn, int* tries) {
  while (*turn != 31 - threadIdx.x) atomicAdd(tries, 1);
  order[*turn] = threadIdx.x;
  __threadfence();
  *turn = *turn + 1;
}

// Blocks take turns from last to first, and a whole block waits at a barrier in its loop.
__global__ void semaphore(int* order, volatile int* turn) {
  const int mine = gridDim.x - 1 - blockIdx.x;
  while (__syncthreads_and(threadIdx.x || *turn != mine)) {}
  if (threadIdx.x) return;
  order[mine] = blockIdx.x;
  __threadfence();
  *turn = mine + 1;
}

__global__ void shuffle_apart(int* out) {
  if (threadIdx.x % 2) out[threadIdx.x] = __shfl_xor_sync(~0u, 100 + threadIdx.x, 1);
  else asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1;" : "=r"(out[threadIdx.x]) : "r"(threadIdx.x));
}

// One warp makes and the other takes, through one slot and two named barriers.
__global__ void hand_over(int* out) {
  __shared__ int slot[32];
  const int lane = threadIdx.x % 32;
  for (int round = 0; round < 5; ++round) {
    if (threadIdx.x < 32) {
      slot[lane] = round * lane;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else if (threadIdx.x < 64) {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[lane] += slot[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
}

#if __CUDA_ARCH__ >= 900
__global__ void __cluster_dims__(2, 2) neighbours(int* out, bool stays) {
  __shared__ int mine, visits;
  const auto synchronize = [] { __cluster_barrier_arrive(), __cluster_barrier_wait(); };
  const auto of_rank = [](int* own, int rank) { return static_cast<int*>(__cluster_map_shared_rank(own, rank)); };
  const int block = blockIdx.y * gridDim.x + blockIdx.x;
  if (threadIdx.x == 0) mine = block, visits = 0;
  synchronize();
  atomicAdd(of_rank(&visits, 0), 1);
  if (threadIdx.x == 0) out[2 * block] = *of_rank(&mine, (__clusterRelativeBlockRank() + 1) % 4);
  if (stays) synchronize();
  if (threadIdx.x == 0) out[2 * block + 1] = visits;
}
#endif
