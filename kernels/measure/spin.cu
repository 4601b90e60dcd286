#include "clock.cuh"

// Runs for a known time, to test the timer against.
__global__ void spin(unsigned long long duration_ns) {
  const unsigned long long start = nanoseconds();
  while (nanoseconds() - start < duration_ns) {
  }
}
