__global__ void indices(unsigned* out) {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  unsigned* mine = out + 6 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  __syncthreads();
  mine[0] = blockIdx.z, mine[1] = blockIdx.y, mine[2] = blockIdx.x;
  mine[3] = threadIdx.z, mine[4] = threadIdx.y, mine[5] = threadIdx.x;
}

namespace scratch {
extern __shared__ int everywhere[];
}

template <class T>
__global__ void reverse(T* values) {
  extern __shared__ __align__(16) unsigned char bytes[];
  __shared__ alignas(16) int offset;
  if (threadIdx.x == 0) offset = blockIdx.x * blockDim.x;
  __syncthreads();
  reinterpret_cast<T*>(bytes)[threadIdx.x] = values[offset + threadIdx.x];
  __syncthreads();
  values[offset + threadIdx.x] = scratch::everywhere[blockDim.x - 1 - threadIdx.x];
}

__global__ void votes(int* out) {
  if (threadIdx.x >= 64) return;
  int* mine = out + 3 * threadIdx.x;
  mine[0] = __syncthreads_count(threadIdx.x % 3 == 0);
  mine[1] = __syncthreads_or(threadIdx.x == 63);
  mine[2] = __syncthreads_and(threadIdx.x != 63);
}

__global__ void warp(long long* out) {
  const int lane = threadIdx.x % 32;
  long long* mine = out + 11 * threadIdx.x;
  mine[0] = __shfl_sync(~0u, lane, 11, 8);
  mine[1] = __shfl_up_sync(~0u, lane, 3, 16);
  mine[2] = __shfl_down_sync(~0u, double(lane), 3, 16);
  mine[3] = __shfl_xor_sync(~0u, (long long)lane << 40, 5) >> 40;
  mine[4] = __ballot_sync(~0u, lane % 3 == 0);
  mine[5] = __any_sync(~0u, lane == 7) + 2 * __all_sync(~0u, lane != 7);
  mine[6] = __match_any_sync(~0u, lane / 4);
  mine[7] = __reduce_add_sync(lane % 2 ? 0xaaaaaaaa : 0x55555555, lane);
  mine[8] = __reduce_min_sync(~0u, 5 - lane);
  if (lane < 8) mine[9] = __shfl_xor_sync(0xff, lane, 1);
  if (lane >= 20) return;
  mine[10] = __ballot_sync(~0u, 1);
}

__global__ void atomics(int* counts, float* sum) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(counts + 0, 1), atomicMax(counts + 1, i), atomicMin(counts + 2, -i), atomicOr(counts + 3, 1 << i % 20);
  atomicInc(reinterpret_cast<unsigned*>(counts) + 4, 9), atomicAdd(sum, 0.5f);
  for (int seen = 0, old; (old = atomicCAS(counts + 5, seen, seen + 2)) != seen;) seen = old;
}

// The first block waits for the last, and in each block the first warp waits for the second.
__global__ void spin(int* flag, int* out) {
  __shared__ int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == 32) atomicExch(&ready, 1);
  if (threadIdx.x != 0) return;
  while (!atomicAdd(&ready, 0)) {}
  if (blockIdx.x == gridDim.x - 1) atomicExch(flag, 42);
  while (!(out[blockIdx.x] = atomicAdd(flag, 0))) {}
}

__constant__ float weights[4];
__global__ void weigh(float* values) { values[threadIdx.x] *= weights[threadIdx.x]; }
