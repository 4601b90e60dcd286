// Arithmetic on f16 and bf16, alone or in pairs, and the way between packed types and f32.
#include "floats.h"

namespace ptx {
namespace {

template <bool is_bf16> f32 widen(u32 bits) { return is_bf16 ? from_bf16(bits) : from_f16(bits); }
template <bool is_bf16> f32 widen_upper(u32 bits) { return widen<is_bf16>(bits >> 16); }
template <bool is_bf16> u32 narrow(f32 value) { return is_bf16 ? to_bf16(value) : to_f16(value); }
template <bool is_bf16> u32 narrow_pair(f32 low, f32 high) {
  return narrow<is_bf16>(low) | narrow<is_bf16>(high) << 16;
}
template <int index> u32 word_of(u64 pair) { return pair >> 32 * index; }
u64 join_words(u32 low, u32 high) { return low | u64(high) << 32; }

// The product is exact. The sum is rounded to an odd f32 if it is not, which makes the second rounding harmless.
template <bool is_bf16>
u32 fuse(u32 a, u32 b, u32 c) {
  using Real = std::conditional_t<is_bf16, f64, f32>;
  const Real product = Real(widen<is_bf16>(a)) * widen<is_bf16>(b), addend = widen<is_bf16>(c), sum = product + addend;
  const Real of_addend = sum - product, error = (product - (sum - of_addend)) + (addend - of_addend);
  const f32 nearest = sum;
  const Real rest = (sum - nearest) + error, outward = sum < 0 ? -rest : rest;
  return narrow<is_bf16>(bit_cast<f32>((bit_cast<u32>(nearest) - (outward < 0)) | (outward < 0) | (outward > 0)));
}

template <bool is_bf16>
u32 fuse_pairs(u32 a, u32 b, u32 c) {
  return fuse<is_bf16>(a, b, c) | fuse<is_bf16>(a >> 16, b >> 16, c >> 16) << 16;
}

// Leaves only the sign of each element whose witness has none of these bits.
u32 flush_pair(u32 pair, u32 witness, u32 bits) {
  return pair & ((witness & bits ? 0xffff : 0x8000) | (witness >> 16 & bits ? 0xffff0000 : 0x80000000));
}

// .oob: a tensor copy fills what is out of bounds with this NaN.
u32 zero_out_of_bounds(u32 pair, u32 a, u32 b) {
  const auto kept = [&](int shift) {
    return (a >> shift & 0x7fff) == 0x7ff7 || (b >> shift & 0x7fff) == 0x7ff7 ? 0 : 0xffffu << shift;
  };
  return pair & (kept(0) | kept(16));
}

// Positive numbers are ordered as their bits are.
u32 clamp_pair(u32 pair, u32 infinity, u32 most, u32 for_nan) {
  const auto clamped = [&](u32 bits) {
    return (bits & 0x7fff) > infinity ? for_nan : bits & 0x8000 ? 0 : lesser(bits, most);
  };
  return clamped(pair & 0xffff) | clamped(pair >> 16) << 16;
}

bool is_bf16(const Type& type) { return type.format == &kBf16; }
u32 infinity_of(const Type& type) { return is_bf16(type) ? 0x7f80 : 0x7c00; }

}  // namespace

void decode_half_arithmetic(Decoder& d) {
  const Type& type = d.take_type();
  const bool flushes = d.take("ftz");
  const u32 one = type.format->encode(1), infinity = infinity_of(type);
  const auto source = [&](int index) { return read_float(d, index, type, flushes); };
  const auto twice = [&](u32 bits) { return d.constant(bits * 0x10001, kB32); };
  const Operands sources = d.opcode() == "add"   ? Operands{source(1), twice(one), source(2)}
                           : d.opcode() == "sub" ? Operands{source(2), twice(one | 0x8000), source(1)}
                           : d.opcode() == "mul" ? Operands{source(1), source(2), twice(0x8000)}
                                                 : Operands{source(1), source(2), source(3)};
  const Handler handlers[][2] = {{vectorized<fuse<false>>, vectorized<fuse<true>>},
                                 {vectorized<fuse_pairs<false>>, vectorized<fuse_pairs<true>>}};
  const Handler fused = handlers[type.count - 1][is_bf16(type)];
  d.take("rn");
  Operand result = d.compute(fused, kB32, sources);
  if (flushes) {  // by whether the result would be subnormal when rounded to the full precision, as twice it is
    const auto doubled = [&](Operand value) { return d.compute(fused, kB32, {value, twice(one), value}); };
    const Operand witness = d.compute(fused, kB32, {doubled(sources[0]), sources[1], doubled(sources[2])});
    result = d.compute(vectorized<flush_pair>, kB32, {result, witness, d.constant(infinity & (infinity - 1), kB32)});
  }
  if (d.take("oob")) result = d.compute(vectorized<zero_out_of_bounds>, kB32, {result, sources[0], sources[1]});
  if (const int limit = d.take_one_of({"relu", "sat"}); limit >= 0) {
    result = d.compute(vectorized<clamp_pair>, kB32,
                       {result, d.constant(infinity, kB32), d.constant(limit ? one : infinity, kB32),
                        d.constant(limit ? 0 : 0x7fff, kB32)});
  }
  d.emit_copy(d.write(0, type), result);
}

Operand read_float(Decoder& d, int index, const Type& type, bool flushes) {
  const Operand source = d.read(index, type);
  if (!flushes || type.bits == 64) return source;
  if (type == "f32") return d.compute(vectorized<flush>, kB32, {source});
  return d.compute(vectorized<flush_pair>, kB32, {source, source, d.constant(infinity_of(type), kB32)});
}

Operand element_of(Decoder& d, Operand whole, const Type& type, int index) {
  const Handler handlers[][2] = {{vectorized<widen<false>>, vectorized<widen_upper<false>>},
                                 {vectorized<widen<true>>, vectorized<widen_upper<true>>},
                                 {vectorized<word_of<0>>, vectorized<word_of<1>>}};
  return d.compute(handlers[type == "f32x2" ? 2 : is_bf16(type)][index], kB32, {whole});
}

void emit_from_elements(Decoder& d, Operand whole, const Type& type, const Operands& elements) {
  const Handler handlers[][2] = {{vectorized<narrow<false>>, vectorized<narrow_pair<false>>},
                                 {vectorized<narrow<true>>, vectorized<narrow_pair<true>>},
                                 {nullptr, vectorized<join_words>}};
  d.emit(handlers[type == "f32x2" ? 2 : is_bf16(type)][type.count - 1], Operands{whole} + elements);
}

}  // namespace ptx
