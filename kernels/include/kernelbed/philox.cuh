// Philox4x32-10: 128 random bits for each counter, with no state between calls.
#pragma once

#include "types.cuh"

namespace kb {

struct RandomBits {
  u32 words[4];

  __device__ u64 wide(int half) const { return u64(words[2 * half + 1]) << 32 | words[2 * half]; }
};

namespace detail {

struct WideProduct {
  u32 low, high;
};

// One instruction. The compiler makes two of the same thing written in C++.
__device__ inline WideProduct multiply_wide(u32 a, u32 b) {
  WideProduct result;
  asm("{ .reg .u64 wide; mul.wide.u32 wide, %2, %3; mov.b64 {%0, %1}, wide; }"
      : "=r"(result.low), "=r"(result.high)
      : "r"(a), "r"(b));
  return result;
}

}  // namespace detail

// The 128-bit counter is (counter, stream), lowest word first.
__device__ inline RandomBits philox(u64 key, u64 counter, u64 stream = 0) {
  u32 a = u32(counter), b = u32(counter >> 32), c = u32(stream), d = u32(stream >> 32);
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const detail::WideProduct first = detail::multiply_wide(a, 0xD2511F53u);
    const detail::WideProduct second = detail::multiply_wide(c, 0xCD9E8D57u);
    a = second.high ^ b ^ (u32(key) + round * 0x9E3779B9u);
    b = second.low;
    c = first.high ^ d ^ (u32(key >> 32) + round * 0xBB67AE85u);
    d = first.low;
  }
  return {{a, b, c, d}};
}

}  // namespace kb
