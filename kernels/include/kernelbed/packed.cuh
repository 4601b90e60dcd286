// N neighbouring elements as they lie in memory, held in whole registers and moved by one access.
#pragma once

#include "types.cuh"

namespace kb {

template <class T, int N>
struct Packed {
  static constexpr int kBits = N * bits_of<T>, kBytes = (kBits + 7) / 8;
  static constexpr bool kShareUnits = bits_of<T> < 32;

  using Unit = Choose<kShareUnits, Choose<(kBytes >= 4), u32, Choose<kBytes == 2, u16, u8>>, T>;

  alignas(kBytes < 16 ? kBytes : 16) Unit units[kBytes / sizeof(Unit)];

  // The address must be aligned to the whole, or to 16 bytes.
  static __device__ Packed load(const void* from) { return *static_cast<const Packed*>(from); }
  __device__ void store(void* to) const { *static_cast<Packed*>(to) = *this; }

  __device__ T get(unsigned i) const {
    if constexpr (kShareUnits) return from_bits<T>(units[i / kPerUnit] >> i % kPerUnit * bits_of<T>);
    else return units[i];
  }

  // Element i must still be zero.
  __device__ void set(unsigned i, T value) {
    if constexpr (kShareUnits) units[i / kPerUnit] |= u32(to_bits(value)) << i % kPerUnit * bits_of<T>;
    else units[i] = value;
  }

  static constexpr int kPerUnit = kShareUnits ? (N < 32 / bits_of<T> ? N : 32 / bits_of<T>) : 1;
};

}  // namespace kb
