// Philox4x32-10: 128 random bits for each counter, with no state between calls.
#pragma once

#include "types.cuh"

namespace kb {

struct RandomBits {
  u32 words[4];

  __device__ u64 wide(int half) const { return u64(words[2 * half + 1]) << 32 | words[2 * half]; }
};

// The 128-bit counter is (counter, stream), lowest word first.
__device__ inline RandomBits philox(u64 key, u64 counter, u64 stream = 0) {
  u32 a = u32(counter), b = u32(counter >> 32), c = u32(stream), d = u32(stream >> 32);
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 first = u64(0xD2511F53u) * a;
    const u64 second = u64(0xCD9E8D57u) * c;
    a = u32(second >> 32) ^ b ^ (u32(key) + round * 0x9E3779B9u);
    b = u32(second);
    c = u32(first >> 32) ^ d ^ (u32(key >> 32) + round * 0xBB67AE85u);
    d = u32(first);
  }
  return {{a, b, c, d}};
}

}  // namespace kb
