// Handlers for instructions in which each lane computes its result from its own operands.
#pragma once

#include "../core/decoder.h"
#include "../core/machine.h"

namespace ptx {

// Calls `fill` with 32 values to write: the register itself, unless some of its lanes must be kept.
template <class T, class Fill>
[[gnu::always_inline]] inline void write_lanes(Warp& warp, const Operand& operand, Mask lanes, Fill fill) {
  alignas(32) T partial[kLanes];
  T* const results = lanes == warp.live ? warp.values<T>(operand) : partial;
  fill(results);
  if (results == partial) warp.set_lanes(operand, partial, lanes);
}

template <auto F, class Result, class... Source, size_t... index>
[[gnu::always_inline]] inline void map_lanes(Warp& warp, const Instruction& in, Mask lanes, Result (*)(Source...),
                                             std::index_sequence<index...>) {
  const void* const sources[] = {warp.values<void>(in[index + 1])...};
  alignas(32) Result partial[kLanes];
  Result* const results = lanes == warp.live ? warp.values<Result>(in[0]) : partial;
  INDEPENDENT_LANES
  for (int lane = 0; lane < kLanes; ++lane) results[lane] = F(static_cast<const Source*>(sources[index])[lane]...);
  if (results == partial) warp.set_lanes(in[0], partial, lanes);
}

template <class Result, class... Source>
std::index_sequence_for<Source...> sources_of(Result (*)(Source...));

// The fast way: F is vectorised over all 32 lanes, so it must be safe on any values. Its types have 4 or 8 bytes.
template <auto F>
[[gnu::flatten]] void vectorized(Warp& warp, const Instruction& in, Mask lanes) {
  map_lanes<F>(warp, in, lanes, F, decltype(sources_of(F))());
}

// The way for rare instructions, which costs no time to compile: a call for each lane.
struct Form {
  u64 (*compute)(const Form&, const u64* sources);
  const Type* type = nullptr;
  const Type* source_type = nullptr;
  int mode = 0;
};
void emit_per_lane(Decoder& d, const Form& form, Operands operands);

// Operand 0 to write, and the next `count` to read.
Operands plain_operands(Decoder& d, const Type& type, int count);
// An integer of up to 16 bits, extended to 32; a wider one as it is.
Operand read_extended(Decoder& d, int index, const Type& type);
Handler extension_of(const Type& type);  // of an integer of 8 or 16 bits to 32

template <class T>
T by_width(const Type& type, T narrow, T wide) {
  return type.bits == 64 ? wide : narrow;
}

inline s64 saturate(s64 value, int bits, bool is_signed) {
  return clamp<s64>(value, is_signed ? ~low_bits(bits - 1) : 0, low_bits(bits - is_signed));
}

}  // namespace ptx
