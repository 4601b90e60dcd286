// The words that every part of the PTX interpreter shares.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ptx {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using f32 = float;
using f64 = double;
using std::bit_cast;
using Name = std::string_view;

constexpr int kLanes = 32;
using Mask = u32;  // a bit for each lane
constexpr Mask kAllLanes = ~0u;

constexpr Mask lane_bit(int lane) { return 1u << lane; }
constexpr bool has_lane(Mask lanes, int lane) { return lanes >> lane & 1; }
constexpr int first_lane(Mask lanes) { return __builtin_ctz(lanes); }
constexpr u64 low_bits(int count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }
constexpr s64 sign_extend(u64 value, int bits) { return s64(value << (64 - bits)) >> (64 - bits); }
constexpr u64 mix(u64 hash, u64 word) { return std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 29) + 1; }
constexpr u64 round_up(u64 number, u64 unit) { return (number + unit - 1) / unit * unit; }

template <class T>
constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
constexpr T clamp(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

// for (int lane : each(lanes))
struct each {
  Mask rest;

  explicit each(Mask lanes) : rest(lanes) {}
  each begin() const { return *this; }
  each end() const { return each(0); }
  bool operator!=(each other) const { return rest != other.rest; }
  void operator++() { rest &= rest - 1; }
  int operator*() const { return first_lane(rest); }
};

// Before a loop over the lanes in which none depends on another.
#ifdef __clang__
#define INDEPENDENT_LANES _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT_LANES _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

alignas(32) inline constexpr auto kLaneBits = [] {
  std::array<Mask, kLanes> bits = {};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

template <class T>
void blend(T* to, const T* from, Mask lanes) {
  INDEPENDENT_LANES
  for (int lane = 0; lane < kLanes; ++lane) {
    const T chosen = -T((lanes & kLaneBits[lane]) != 0);
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

enum class Space : u8 { generic, global, shared, local, constant, param };  // `shared` spans the cluster

// Ends a load with `not_supported`.
struct Unsupported {
  std::string message;
};

// Ends a launch with `runtime_error`.
struct Fault {
  enum Kind { other, unnoticed };  // by a GPU, as often as not

  std::string message;
  Kind kind = other;
};

std::string text(const char* format, ...) __attribute__((format(printf, 1, 2)));

}  // namespace ptx
