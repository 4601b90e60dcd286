// PyTorch's 8-bit floats. Read after torch.cuh.
#pragma once

#include <cuda_fp8.h>

namespace c10 {

// PyTorch does not saturate: what is too large becomes NaN or infinity.
template <__nv_fp8_interpretation_t Format>
struct Float8 {
  unsigned char x;
  struct from_bits_t {};
  static constexpr from_bits_t from_bits() { return {}; }
  Float8() = default;
  constexpr Float8(unsigned char bits, from_bits_t) : x(bits) {}
  Float8(float number) : x(__nv_cvt_float_to_fp8(number, __NV_NOSAT, Format)) {}
  operator float() const { return __half2float(__nv_cvt_fp8_to_halfraw(x, Format)); }
};
struct Float8_e4m3fn : Float8<__NV_E4M3> { using Float8::Float8; };
struct Float8_e5m2 : Float8<__NV_E5M2> { using Float8::Float8; };

// AMD's formats, which sources name beside NVIDIA's. Only their bits are here.
template <int ExponentBits>
struct Float8Fnuz {
  unsigned char x;
  struct from_bits_t {};
  static constexpr from_bits_t from_bits() { return {}; }
  Float8Fnuz() = default;
  constexpr Float8Fnuz(unsigned char bits, from_bits_t) : x(bits) {}
};
using Float8_e4m3fnuz = Float8Fnuz<4>;
using Float8_e5m2fnuz = Float8Fnuz<5>;

}  // namespace c10

KB_TORCH_LIMITS(Float8_e4m3fn, 0x80, 0x7e, 0x08, 0x20, 0x7f)
KB_TORCH_LIMITS(Float8_e5m2, 0x80, 0x7b, 0x04, 0x34, 0x7c)
