// Barriers, and the operations that a warp's lanes do together.
#pragma once

inline void __syncthreads() { kb::host::block_barrier(false); }
inline int __syncthreads_count(int vote) { return kb::host::block_barrier(vote).in_favour; }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return !__syncthreads_or(!vote); }
inline void __syncwarp(unsigned mask = ~0u) { kb::host::warp_barrier(mask); }
#define __activemask() ::__kernelbed::converged_lanes()

namespace kb::host {

inline int lane() { return unsigned(running.thread) % kWarpSize; }

template <class T>
T shuffle(unsigned mask, T value, int source_lane) {
  T result = value;
  warp_shuffle(mask, &value, sizeof(T), source_lane, &result);
  return result;
}

// Combines the values of the lanes that take part, lowest lane first.
template <class Result, class T, class Combine>
Result fold_lanes(unsigned mask, T value, Result result, Combine combine) {
  T values[kWarpSize];
  for (unsigned lanes = warp_gather(mask, &value, sizeof(T), values); lanes; lanes &= lanes - 1)
    result = combine(result, values[__builtin_ctz(lanes)], __builtin_ctz(lanes));
  return result;
}

}  // namespace kb::host

// A warp splits into segments of `width` lanes. A lane whose source lies past its segment keeps its own value.
template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return kb::host::shuffle(mask, value, (kb::host::lane() & -width) | (source & (width - 1)));
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int lane = kb::host::lane(), source = lane - int(distance % warpSize);
  return kb::host::shuffle(mask, value, source >= (lane & -width) ? source : lane);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int lane = kb::host::lane(), source = lane + int(distance % warpSize);
  return kb::host::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  const int lane = kb::host::lane(), source = lane ^ (bits & (warpSize - 1));
  return kb::host::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  return kb::host::fold_lanes(mask, value, 0u, [&](unsigned lanes, T other, int lane) {
    return lanes | unsigned(!__builtin_memcmp(&other, &value, sizeof(T))) << lane;
  });
}

template <class T = int>
unsigned __ballot_sync(unsigned mask, kb::host::Same<T> vote) {
  return kb::host::fold_lanes(mask, vote, 0u,
                              [](unsigned lanes, T other, int lane) { return lanes | unsigned(other != 0) << lane; });
}
template <class T = int>
int __any_sync(unsigned mask, kb::host::Same<T> vote) {
  return __ballot_sync<T>(mask, vote) != 0;
}
template <class T = int> int __all_sync(unsigned mask, kb::host::Same<T> vote) { return !__any_sync<T>(mask, !vote); }
template <class T = int>
int __uni_sync(unsigned mask, kb::host::Same<T> vote) {
  return __all_sync<T>(mask, vote) | !__any_sync<T>(mask, vote);
}

template <class T>
unsigned __match_all_sync(unsigned mask, T value, int* all_equal) {
  *all_equal = __match_any_sync(mask, value) == __match_any_sync(mask, 0);
  return *all_equal ? mask : 0;
}

#define KB_REDUCE(name, first, expression) \
  template <class T> auto __reduce_##name##_sync(unsigned mask, T value) { \
    using R = decltype(+value); \
    return kb::host::fold_lanes(mask, +value, R(first), [](R a, R b, int) { return expression; }); \
  }
KB_REDUCE(add, 0, a + b) KB_REDUCE(min, value, min(a, b)) KB_REDUCE(max, value, max(a, b))
KB_REDUCE(and, value, a & b) KB_REDUCE(or, 0, a | b) KB_REDUCE(xor, 0, a ^ b)
