// Encodings of 1 to 64 bits in memory, one at a time or up to 16 bytes at once. Offsets count encodings.
#pragma once

#include <kernelbed/tensor_ref.cuh>

namespace kb {

__device__ constexpr u64 low_bits(int width) { return ~0ull >> (64 - width); }

__device__ inline u64 load_bits(const u8* base, Index offset, int width) {
  if (width == 64) return reinterpret_cast<const u64*>(base)[offset];
  if (width == 32) return reinterpret_cast<const u32*>(base)[offset];
  if (width == 16) return reinterpret_cast<const u16*>(base)[offset];
  return base[offset * width >> 3] >> (offset * width & 7) & low_bits(width);
}

__device__ inline void store_bits(u8* base, Index offset, int width, u64 bits) {
  if (width == 64) reinterpret_cast<u64*>(base)[offset] = bits;
  else if (width == 32) reinterpret_cast<u32*>(base)[offset] = u32(bits);
  else if (width == 16) reinterpret_cast<u16*>(base)[offset] = u16(bits);
  else if (width == 8) base[offset] = u8(bits);
  else store_field(base + (offset * width >> 3), int(offset * width & 7), width, u32(bits));
}

struct alignas(16) SixteenBytes {
  u64 low, high;
};

// Neighbouring encodings that move as one, in registers.
template <int Width, int Count>
struct Packet {
  static constexpr int kBits = Width * Count;
  static_assert(kBits >= 8 && kBits <= 128, "a packet is 1 to 16 bytes");

  SixteenBytes bytes = {0, 0};

  __device__ static bool is_aligned(const u8* base, Index offset) {
    return (8 * reinterpret_cast<u64>(base) + offset * Width) % kBits == 0;
  }

  __device__ static Packet load(const u8* base, Index offset) {
    const u8* address = base + (offset * Width >> 3);
    if constexpr (kBits == 128) return {*reinterpret_cast<const SixteenBytes*>(address)};
    else return {{load_bits(address, 0, kBits), 0}};
  }

  __device__ void store(u8* base, Index offset) const {
    u8* address = base + (offset * Width >> 3);
    if constexpr (kBits == 128) *reinterpret_cast<SixteenBytes*>(address) = bytes;
    else store_bits(address, 0, kBits, bytes.low);
  }

  __device__ u64 get(int slot) const {
    return (slot * Width < 64 ? bytes.low : bytes.high) >> (slot * Width & 63) & low_bits(Width);
  }

  // The slot must still be zero.
  __device__ void put(int slot, u64 bits) {
    const u64 shifted = bits << (slot * Width & 63);
    bytes.low |= slot * Width < 64 ? shifted : 0;
    bytes.high |= slot * Width < 64 ? 0 : shifted;
  }
};

// Combines a value over the warp, and leaves it with one lane.
template <class Combine>
__device__ inline u64 gather_to_one_lane(u64 value, Combine combine) {
  for (int distance = 16; distance; distance /= 2) value = combine(value, __shfl_xor_sync(~0u, value, distance));
  if (threadIdx.x % 32) return 0;
  return value;
}

// Every thread of the warp must call these.
__device__ inline void reduce_add(u64* total, u64 value) {
  value = gather_to_one_lane(value, [](u64 a, u64 b) { return a + b; });
  if (value) atomicAdd(total, value);
}

__device__ inline void reduce_max(u64* most, u64 value) {
  value = gather_to_one_lane(value, [](u64 a, u64 b) { return a > b ? a : b; });
  if (value) atomicMax(most, value);
}

}  // namespace kb
