// The kernel around a family's probes. A probe's PTX may use these registers:
//   in, out    the addresses of its operands and its results
//   map        the address of its tensor map
//   smem       the address of its shared memory, a multiple of 1024
//   bar        the address of an mbarrier that awaits one arrival
//   id, tid    the thread's number in the grid and in the block
//   block      the block's number
//   at, t, q   scratch: 64 bits, 32 bits and a predicate
#define PROBE(number, code)                                                                                    \
  case number:                                                                                                 \
    asm volatile("{.reg .b64 in, out, map, at; .reg .b32 smem, bar, id, tid, block, t; .reg .pred q;"          \
                 "mov.b64 in, %0; mov.b64 out, %1; mov.b64 map, %2; mov.b32 smem, %3; mov.b32 bar, %4;"        \
                 "mov.b32 id, %5; mov.b32 tid, %6; mov.b32 block, %7;" code "}" ::"l"(in),                     \
                 "l"(out), "l"(&map), "r"(smem), "r"(bar), "r"(id), "r"(threadIdx.x), "r"(blockIdx.x)          \
                 : "memory");                                                                                  \
    break;

struct alignas(64) TensorMap {
  char opaque[128];
};

__device__ void settle() {
  asm volatile("fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

__global__ void probe(const __grid_constant__ TensorMap map, const char* in, char* out, int4* images, int shared_bytes,
                      int number) {
  extern __shared__ char room[];
  __shared__ unsigned long long barrier;
  const unsigned start = __cvta_generic_to_shared(room), smem = (start + 1023) / 1024 * 1024;
  const unsigned bar = __cvta_generic_to_shared(&barrier), id = blockIdx.x * blockDim.x + threadIdx.x;
  int4* const shared = reinterpret_cast<int4*>(room + (smem - start));
  int4* const image = images + blockIdx.x * shared_bytes / 16;

  if (shared_bytes) {
    for (int i = threadIdx.x; i < shared_bytes / 16; i += blockDim.x) shared[i] = image[i];
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(bar) : "memory");
    settle();
  }
  switch (number) {
  // PROBES
  }
  if (shared_bytes) {
    settle();
    for (int i = threadIdx.x; i < shared_bytes / 16; i += blockDim.x) image[i] = shared[i];
  }
}
