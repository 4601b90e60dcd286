// PTX's types, and the encodings of the floating-point ones.
#pragma once

#include "base.h"

namespace ptx {

enum class Rounding { nearest, zero, down, up, away };  // `away` is to the nearest, with ties away from zero

struct Format {
  enum Specials { ieee, only_nan, none };

  int exponent_bits, fraction_bits;
  Specials specials = ieee;
  bool is_signed = true;

  f64 decode(u64 bits) const;
  // `saturate` gives the largest finite value in place of an infinity. A NaN gets all its bits set but the sign.
  u64 encode(f64 value, Rounding rounding = Rounding::nearest, bool saturate = false) const;
};

inline constexpr Format kF64{11, 52}, kF32{8, 23}, kF16{5, 10}, kBf16{8, 7};
inline constexpr Format kTf32{8, 10};  // the top 19 bits of its register
inline constexpr Format kE5m2{5, 2}, kE4m3{4, 3, Format::only_nan}, kUe8m0{8, 0, Format::only_nan, false};
inline constexpr Format kE3m2{3, 2, Format::none}, kE2m3{2, 3, Format::none}, kE2m1{2, 1, Format::none};

struct Type {
  enum Kind { predicate, untyped, unsigned_integer, signed_integer, floating };

  Name name;
  Kind kind;
  int bits;       // of the whole: 32 for f16x2
  int count = 1;  // of elements packed in it
  const Format* format = nullptr;

  bool operator==(Name other) const { return name == other; }
  bool is_signed() const { return kind == signed_integer; }
  bool is_float() const { return kind == floating; }
  int bytes() const { return bits / 8; }
  int element_bits() const { return bits / count; }
  // The integer that the low bits of a register stand for.
  u64 extend(u64 value) const { return is_signed() ? sign_extend(value, bits) : value & low_bits(bits); }
};

const Type* find_type(Name name);
extern const Type kPred, kB16, kB32, kB64;

// The conversions below have no branches, so that loops over lanes are vectorised.

inline f32 from_bf16(u32 bits) { return bit_cast<f32>(bits << 16); }

inline f32 from_f16(u32 bits) {
  const u32 magnitude = (bits & 0x7fff) << 13, exponent = magnitude >> 23;
  const u32 subnormal = bit_cast<u32>(bit_cast<f32>(magnitude + (113 << 23)) - 0x1p-14f);
  const u32 normal = magnitude + (exponent == 31 ? 224 << 23 : 112 << 23);
  return bit_cast<f32>((exponent ? normal : subnormal) | (bits & 0x8000) << 16);
}

inline u32 to_bf16(f32 value) {
  const u32 bits = bit_cast<u32>(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline u32 to_f16(f32 value) {
  const u32 bits = bit_cast<u32>(value), magnitude = bits & 0x7fffffff;
  const u32 subnormal = bit_cast<u32>(bit_cast<f32>(magnitude) + 0.5f) - bit_cast<u32>(0.5f);  // the sum rounds it
  const u32 normal = lesser((magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13, 0x7c00u);
  return value != value ? 0x7fff : (magnitude < 113 << 23 ? subnormal : normal) | (bits >> 16 & 0x8000);
}

// A GPU's f32 arithmetic has one NaN.
inline f32 canonical(f32 value) { return value != value ? bit_cast<f32>(0x7fffffff) : value; }
inline f64 canonical(f64 value) { return value; }

}  // namespace ptx
