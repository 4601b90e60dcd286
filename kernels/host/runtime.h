// What a kernel's library and the host runtime know of each other.
#pragma once

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

#define KB_FAST_TLS __attribute__((tls_model("initial-exec")))

#pragma GCC visibility push(default)
extern __thread uint3 threadIdx KB_FAST_TLS, blockIdx KB_FAST_TLS;
extern __thread dim3 blockDim KB_FAST_TLS, gridDim KB_FAST_TLS;

namespace kb::host {

constexpr int kWarpSize = 32;
constexpr int kMostThreads = 1024;

// The CUDA thread that this CPU thread is running, and the threads of its block that have yet to start.
struct Running {
  int thread;  // its rank in the block
  int unstarted, next, step;
  unsigned idle_atomics;  // counts those that changed nothing, as when a thread spins
  const uint3* thread_indices;
  bool* exited;
};
extern __thread Running running KB_FAST_TLS;

struct Kernel {
  void (*run_threads)(const void* const* arguments);
  char* (*dynamic_shared)();
};

// The most dynamic shared memory of any architecture, and a band after it in which stray writes are seen.
constexpr int kSharedGuardBytes = 1024;
constexpr int kDynamicSharedBytes = 227 * 1024 + kSharedGuardBytes;

struct Votes {
  int threads, in_favour;
};

// Each of these waits for the other threads that take part. A thread that has exited is not waited for.
Votes block_barrier(bool vote);
void grid_barrier();
void warp_barrier(unsigned mask);
void warp_shuffle(unsigned mask, const void* mine, int bytes, int source_lane, void* theirs);
// Returns the lanes that took part. The bytes of the others read as 0xff.
unsigned warp_gather(unsigned mask, const void* mine, int bytes, void* all32);
inline void warp_gather(const void* mine, int bytes, void* all32) { warp_gather(~0u, mine, bytes, all32); }
// Among any threads of the block that are `count` neighbours from `first` on.
void tile_barrier(int first, int count);
// The lanes of this warp that are at the same place in the code.
unsigned converged_lanes();

// Lets the other lanes of the warp run first, and now and then the other warps and blocks.
void yield();

long long nanoseconds();

[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

}  // namespace kb::host
#pragma GCC visibility pop
