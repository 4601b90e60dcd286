#include "types.h"

#include <cstdarg>
#include <cstdio>

namespace ptx {

constexpr Type kPred{"pred", Type::predicate, 1};
constexpr Type kB16{"b16", Type::untyped, 16}, kB32{"b32", Type::untyped, 32}, kB64{"b64", Type::untyped, 64};

const Type* find_type(Name name) {
  using enum Type::Kind;
  static constexpr Type kTypes[] = {
      kB32,
      kB64,
      kB16,
      kPred,
      {"b8", untyped, 8},
      {"b128", untyped, 128},
      {"u32", unsigned_integer, 32},
      {"u64", unsigned_integer, 64},
      {"u16", unsigned_integer, 16},
      {"u8", unsigned_integer, 8},
      {"u4", unsigned_integer, 4},
      {"u2", unsigned_integer, 2},
      {"u16x2", unsigned_integer, 32, 2},
      {"s32", signed_integer, 32},
      {"s64", signed_integer, 64},
      {"s16", signed_integer, 16},
      {"s8", signed_integer, 8},
      {"s4", signed_integer, 4},
      {"s2", signed_integer, 2},
      {"s16x2", signed_integer, 32, 2},
      {"b1", untyped, 1},
      {"f32", floating, 32, 1, &kF32},
      {"f64", floating, 64, 1, &kF64},
      {"f16", floating, 16, 1, &kF16},
      {"bf16", floating, 16, 1, &kBf16},
      {"tf32", floating, 32, 1, &kTf32},
      {"e4m3", floating, 8, 1, &kE4m3},
      {"e5m2", floating, 8, 1, &kE5m2},
      {"e3m2", floating, 8, 1, &kE3m2},
      {"e2m3", floating, 8, 1, &kE2m3},
      {"e2m1", floating, 4, 1, &kE2m1},
      {"ue8m0", floating, 8, 1, &kUe8m0},
      {"f32x2", floating, 64, 2, &kF32},
      {"f16x2", floating, 32, 2, &kF16},
      {"bf16x2", floating, 32, 2, &kBf16},
      {"e4m3x2", floating, 16, 2, &kE4m3},
      {"e5m2x2", floating, 16, 2, &kE5m2},
      {"e3m2x2", floating, 16, 2, &kE3m2},
      {"e2m3x2", floating, 16, 2, &kE2m3},
      {"e2m1x2", floating, 8, 2, &kE2m1},
      {"ue8m0x2", floating, 16, 2, &kUe8m0},
  };
  for (const Type& type : kTypes)
    if (type.name == name) return &type;
  return nullptr;
}

f64 Format::decode(u64 bits) const {
  if (fraction_bits == 52) return bit_cast<f64>(bits);
  if (fraction_bits == 23) return bit_cast<f32>(u32(bits));
  const u64 fraction = bits & low_bits(fraction_bits), exponent = bits >> fraction_bits & low_bits(exponent_bits);
  const f64 sign = is_signed && bits >> (exponent_bits + fraction_bits) & 1 ? -1 : 1;
  if (exponent == low_bits(exponent_bits)) {
    if (specials == ieee) return fraction ? __builtin_nan("") : sign * __builtin_inf();
    if (specials == only_nan && fraction == low_bits(fraction_bits)) return __builtin_nan("");
  }
  const bool is_normal = exponent || !fraction_bits;
  const s64 scale = s64(is_normal ? exponent : 1) - s64(low_bits(exponent_bits - 1)) - fraction_bits;
  return sign * f64(fraction | u64(is_normal) << fraction_bits) * bit_cast<f64>((scale + 1023) << 52);
}

u64 Format::encode(f64 value, Rounding rounding, bool saturate) const {
  const u64 bits = bit_cast<u64>(value), all_ones = low_bits(exponent_bits + fraction_bits);
  if (fraction_bits == 52) return bits;
  if (value != value) return all_ones;
  const bool is_negative = bits >> 63;
  const u64 sign = is_signed && is_negative ? all_ones + 1 : 0;
  const u64 largest = all_ones - (specials == ieee ? 1ull << fraction_bits : specials == only_nan);
  const u64 overflow = sign | (saturate || specials == none ? largest : largest + 1);
  if (__builtin_isinf(value)) return overflow;

  const int least_exponent = fraction_bits ? 1 : 0;  // a format with no fraction has no zero either
  const int biased = bits >> 52 & 0x7ff, exponent = biased - 1023 + int(low_bits(exponent_bits - 1));
  const u64 significand = (bits & low_bits(52)) | u64(biased != 0) << 52;
  const int dropped = lesser(52 - fraction_bits + greater(least_exponent - exponent, 0), 63);
  const u64 kept = significand >> dropped, rest = significand & low_bits(dropped), half = 1ull << (dropped - 1);
  const bool is_outward = rounding == (is_negative ? Rounding::down : Rounding::up);
  const bool is_to_nearest = rounding == Rounding::nearest || rounding == Rounding::away;
  const bool goes_up = is_to_nearest ? rest + (rounding == Rounding::away || kept & 1) > half : is_outward && rest;
  const s64 magnitude = (s64(greater(exponent, least_exponent) - 1) << fraction_bits) + kept + goes_up;
  if (magnitude > s64(largest)) return is_to_nearest || is_outward ? overflow : sign | largest;
  return sign | greater<s64>(magnitude, 0);
}

std::string text(const char* format, ...) {
  va_list values;
  va_start(values, format);
  char* formatted;
  if (vasprintf(&formatted, format, values) < 0) throw std::bad_alloc();
  va_end(values);
  const std::string result = formatted;
  free(formatted);
  return result;
}

}  // namespace ptx
