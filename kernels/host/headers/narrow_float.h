// Floating-point formats of 16 bits or fewer: rounding to them, and reading them.
#pragma once

namespace kb::host {

inline bool unordered(float a, float b) { return a != a || b != b; }

template <int ExponentBits, int MantissaBits, bool HasInfinity = true>
struct Format {
  static constexpr int kBias = (1 << (ExponentBits - 1)) - 1;
  static constexpr unsigned kSign = 1u << (ExponentBits + MantissaBits), kNan = kSign - 1;
  static constexpr unsigned kOverflow = HasInfinity ? kSign - (1u << MantissaBits) : kNan;

  static unsigned encode(double x, Rounding mode = rn, bool saturate = false) {
    if (x != x) return kNan;
    const unsigned sign = __builtin_signbit(x) ? kSign : 0;
    if (__builtin_isinf(x)) return sign | (kOverflow - saturate);
    const int exponent = max(int(bit_cast<unsigned long long>(x) >> 52 & 0x7ff) - 1023, 1 - kBias);
    const double steps = fabs(x) * bit_cast<double>((1023ull + MantissaBits - exponent) << 52);
    const bool outward = mode == (sign ? rd : ru), inward = mode != rn && !outward;
    const double whole = outward ? ceil(steps) : inward ? floor(steps) : steps + 0x1p52 - 0x1p52;
    const unsigned magnitude = ((exponent + kBias - 1) << MantissaBits) + unsigned(whole);
    return sign | min(magnitude, kOverflow - (saturate || inward));
  }

  static float decode(unsigned bits) {
    const unsigned magnitude = bits & kNan, shifted = magnitude << (23 - MantissaBits);
    float value = bit_cast<float>(shifted | 0x7f800000);
    if (magnitude < 1u << MantissaBits && kBias < 127)
      value = magnitude * bit_cast<float>((128 - kBias - MantissaBits) << 23);
    else if (magnitude < kOverflow) value = bit_cast<float>(shifted + ((127 - kBias) << 23));
    return bits & kSign ? -value : value;
  }
};

}  // namespace kb::host
