__global__ void deadlock(volatile int* flag, int kind) {
  __shared__ unsigned long long mbarrier;
  const unsigned address = __cvta_generic_to_shared(&mbarrier);
  if (kind == 0 && threadIdx.x < 32) asm volatile("bar.sync 3, 64;");
  if (kind == 1 && blockIdx.x == 1 && threadIdx.x == 7) while (!*flag) {}
  if (kind == 2 && blockIdx.x + 1 < gridDim.x) while (!*flag) {}
  if (kind == 2) *flag = 1;
  if (kind < 3) return;
  if (threadIdx.x == 0 && kind != 5) asm volatile("mbarrier.init.shared.b64 [%0], 65;" ::"r"(address));
  __syncthreads();
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address));
  for (int done = 0, tries = 0; !done; ++tries) {
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(address));
    if (kind == 4) __nanosleep(tries);
  }
}
