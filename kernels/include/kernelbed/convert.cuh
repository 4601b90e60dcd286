// The definition of kb::convert, bit for bit that of pipeline/tensor/convert.py. Include types.cuh, not this file.
#pragma once

namespace kb {
namespace detail {

// Bit patterns of a float with fewer exponent bits than f32.
template <class T>
struct SmallFloat {
  static constexpr int kFraction = Traits<T>::kPrecision - 1;
  static constexpr int kBias = (1 << (bits_of<T> - kFraction - 2)) - 1;
  static constexpr u32 kSign = 1u << (bits_of<T> - 1);
  static constexpr u32 kNan = kSign - 1;  // in e2m1, which has none, the largest number
  static constexpr bool kHasInfinity = is_same<T, f16> || is_same<T, e5m2>;
  static constexpr u32 kFirstNonFinite = kHasInfinity ? kNan >> kFraction << kFraction : kNan + is_same<T, e2m1>;
  static constexpr u32 kOverflow = bits_of<T> <= 8 ? kFirstNonFinite - 1 : kFirstNonFinite;
};

__device__ inline u32 shift_right_to_nearest_even(u32 value, int shift) {
  return (value + (1u << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

template <class T>
__device__ inline float decode_small_float(u32 bits) {
  using Format = SmallFloat<T>;
  const u32 magnitude = bits & Format::kNan;
  const u32 sign = (bits & Format::kSign) << (32 - bits_of<T>);
  u32 wide = (magnitude << (23 - Format::kFraction)) + ((127u - Format::kBias) << 23);
  if (magnitude >= Format::kFirstNonFinite) {
    wide = Format::kHasInfinity && magnitude == Format::kFirstNonFinite ? 0x7f800000u : 0x7fffffffu;
  } else if (magnitude >> Format::kFraction == 0) {
    wide = to_bits(float(magnitude) * bit_cast<float>((128u - Format::kBias - Format::kFraction) << 23));
  }
  return bit_cast<float>(sign | wide);
}

template <class T>
__device__ inline u32 encode_small_float(float value) {
  using Format = SmallFloat<T>;
  const u32 magnitude = to_bits(value) & 0x7fffffffu;
  if (magnitude > 0x7f800000u) return Format::kNan;
  const int exponent = int(magnitude >> 23) - 127 + Format::kBias;
  u32 rounded;
  if (exponent > 0) {
    rounded = shift_right_to_nearest_even(magnitude - ((127u - Format::kBias) << 23), 23 - Format::kFraction);
  } else {
    const int shift = 24 - Format::kFraction - exponent;
    rounded = shift > 24 ? 0 : shift_right_to_nearest_even((magnitude & 0x7fffffu) | 0x800000u, shift);
  }
  return (to_bits(value) >> 31 ? Format::kSign : 0) | (rounded < Format::kOverflow ? rounded : Format::kOverflow);
}

// For bf16 and tf32, which have the exponent of f32.
template <class T>
__device__ inline u32 encode_short_float(float value) {
  constexpr int kDropped = 24 - Traits<T>::kPrecision;
  const u32 kept = value != value ? 0x7fffffffu >> kDropped : shift_right_to_nearest_even(to_bits(value), kDropped);
  return kept << kDropped >> (32 - bits_of<T>);
}

template <class T>
__device__ inline T round_float(float value) {
  constexpr bool kHasWideExponent = is_same<T, bf16> || is_same<T, tf32>;
  if constexpr (kHasWideExponent) return from_bits<T>(encode_short_float<T>(value));
  else return from_bits<T>(encode_small_float<T>(value));
}

// An f32's exponent, except that its lowest value is a subnormal f32. Halfway rounds up.
template <>
__device__ inline e8m0 round_float<e8m0>(float value) {
  const s32 bits = bit_cast<s32>(value);
  if (value != value) return from_bits<e8m0>(0xff);
  return from_bits<e8m0>(bits < 0x600000 ? 0 : bits >= 0x7f000000 ? 0xfe : (bits + 0x400000) >> 23);
}

template <>
__device__ inline f16 round_float<f16>(float value) {
  f16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
}

#if __CUDA_ARCH__ >= 800
template <>
__device__ inline bf16 round_float<bf16>(float value) {
  bf16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
}
#endif

#if __CUDA_ARCH__ >= 890
template <>
__device__ inline e4m3 round_float<e4m3>(float value) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return from_bits<e4m3>(pair);
}

template <>
__device__ inline e5m2 round_float<e5m2>(float value) {
  u16 pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return from_bits<e5m2>(pair);
}
#endif

__device__ inline float widen_f16(u16 bits) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
  return result;
}

// Rounding to odd keeps enough that a second rounding to fewer bits gives what one direct rounding would.
__device__ inline float round_to_odd(float value) { return value; }

__device__ inline float round_to_odd(double value) {
  const float nearest = float(value);
  const double back = nearest;
  const bool went_outward = value < 0 ? back < value : back > value;
  return bit_cast<float>((to_bits(nearest) - u32(went_outward)) | u32(back != value));
}

__device__ inline float round_to_odd(u64 value) {
  constexpr u64 kLost = 0x7ff;  // the bits that a double may have no room for
  return round_to_odd(double(value >> 53 ? (value | ((value & kLost) + kLost)) & ~kLost : value));
}

__device__ inline float round_to_odd(s64 value) {
  return value < 0 ? -round_to_odd(0 - u64(value)) : round_to_odd(u64(value));
}

__device__ inline float round_to_odd(int value) { return round_to_odd(double(value)); }

template <class To, class Number>
__device__ inline To saturate(Number value) {
  constexpr u64 kHighest = ~0ull >> (64 - Traits<To>::kPrecision);
  constexpr s64 kLowest = Traits<To>::kKind == Kind::kSigned ? -s64(kHighest) - 1 : 0;
  if constexpr (Traits<Number>::kIsInteger) {
    if (value > 0) return from_bits<To>(u64(value) < kHighest ? u64(value) : kHighest);
    return from_bits<To>(s64(value) > kLowest ? s64(value) : kLowest);
  } else {
    Number whole;
    if constexpr (is_same<Number, float>) whole = rintf(value);
    else whole = rint(value);
    if (whole > 0) return from_bits<To>(whole < Number(kHighest) ? u64(whole) : kHighest);
    return from_bits<To>(whole != whole ? 0 : whole > Number(kLowest) ? s64(whole) : kLowest);
  }
}

}  // namespace detail

__device__ inline b1::operator int() const { return bits; }
__device__ inline s2::operator int() const { return (bits ^ 2) - 2; }
__device__ inline u2::operator int() const { return bits; }
__device__ inline s4::operator int() const { return (bits ^ 8) - 8; }
__device__ inline u4::operator int() const { return bits; }
__device__ inline b8::operator int() const { return bits; }
__device__ inline e2m1::operator float() const { return detail::decode_small_float<e2m1>(bits); }
__device__ inline e8m0::operator float() const {
  return bit_cast<float>(bits == 0xff ? 0x7fffffffu : bits ? u32(bits) << 23 : 0x400000u);
}
__device__ inline e4m3::operator float() const { return detail::decode_small_float<e4m3>(bits); }
__device__ inline e5m2::operator float() const { return detail::widen_f16(u16(bits << 8)); }
__device__ inline f16::operator float() const { return detail::widen_f16(bits); }
__device__ inline bf16::operator float() const { return bit_cast<float>(u32(bits) << 16); }
__device__ inline tf32::operator float() const { return bit_cast<float>(bits & 0xffffe000u); }

template <class To, class From>
__device__ inline To convert(From value) {
  using Target = Traits<To>;
  using Source = Traits<From>;
  static_assert(Target::kIsComplex || !Source::kIsComplex, "take .real or .imag to convert to a real type");
  if constexpr (is_same<To, From>) {
    return value;
  } else if constexpr (Target::kIsComplex) {
    using Part = typename Target::Part;
    if constexpr (Source::kIsComplex) return To{convert<Part>(value.real), convert<Part>(value.imag)};
    else return To{convert<Part>(value), 0};
  } else if constexpr (Source::kKind == Kind::kOther) {
    return convert<To>(float(value));  // such as __half, or a reference to a sub-byte element
  } else {
    const typename Source::Number number = value;
    if constexpr (Target::kIsInteger) return detail::saturate<To>(number);
    else if constexpr (Target::kKind == Kind::kOther || Target::kPrecision >= 24) return To(number);
    else return detail::round_float<To>(detail::round_to_odd(number));
  }
}

}  // namespace kb
