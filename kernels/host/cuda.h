// CUDA C++ for a plain C++ compiler: read before every source on the host device. It includes no system header,
// which keeps a compile short and leaves the source the same free names that it has under NVRTC.
#pragma once

#define KERNELBED_HOST 1
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1

#define __host__
#define __device__
#define __global__
#define __constant__
#define __managed__
#define __grid_constant__
#define __shared__ thread_local
#define __forceinline__ inline
#define __noinline__
#define __inline_hint__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(...) void()
#define KB_EXPORT __attribute__((visibility("default"), used))

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long clock_t;
#define NULL __null

#include "runtime.h"

namespace __kernelbed = kb::host;
constexpr int warpSize = kb::host::kWarpSize;

#include "vectors.h"
#include "math.h"
#include "integers.h"
#include "memory.h"
#include "warp.h"
#include "entry.h"

extern "C" int printf(const char*, ...);

[[noreturn]] inline void __trap() { kb::host::fail("the kernel executed a trap"); }
inline void __brkpt() { __trap(); }

#ifdef NDEBUG
#define assert(...) void()
#else
#define assert(...) \
  ((__VA_ARGS__) ? void() \
                 : ::__kernelbed::fail("%s:%d: device-side assert `%s` failed", __FILE__, __LINE__, #__VA_ARGS__))
#endif

// Takes the place of each asm statement. It stops the compiler only if the kernel can reach it.
void __kernelbed_inline_ptx() __attribute__((error("inline PTX")));
#define KB_INLINE_PTX(...) __kernelbed_inline_ptx()
