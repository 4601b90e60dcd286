// The kernels that timing needs around the one under test.
#include "clock.cuh"

// Holds the stream until the host has queued what follows, so that no launch cost falls between two events.
// It gives up after `patience_ns`, so a host that blocks while queueing cannot deadlock.
__global__ void gate(const volatile unsigned long long* opened, unsigned long long ticket, unsigned long long patience_ns) {
  const unsigned long long start = nanoseconds();
  while (*opened < ticket && nanoseconds() - start < patience_ns) {
  }
}

// Fills the L2 with clean lines of a zeroed buffer. Writing would leave dirty lines for the next kernel to pay for.
__global__ void evict(uint4* zeros, unsigned long long count) {
  unsigned seen = 0;
#pragma unroll 4
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const uint4 word = zeros[i];
    seen |= word.x | word.y | word.z | word.w;
  }
  if (seen) zeros[0].x = seen;  // keeps the loads alive
}

__global__ void empty() {}

// In a trace, one of these stands on each side of a run.
extern "C" __global__ void kernelbed_mark() {}
