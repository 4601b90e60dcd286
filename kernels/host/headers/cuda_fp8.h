#pragma once

#include "cuda_bf16.h"

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

inline __nv_fp8_storage_t __nv_cvt_double_to_fp8(double x, __nv_saturation_t saturate,
                                                 __nv_fp8_interpretation_t format) {
  return format == __NV_E4M3 ? kb::host::Format<4, 3, false>::encode(x, kb::host::rn, saturate)
                             : kb::host::Format<5, 2>::encode(x, kb::host::rn, saturate);
}
inline __nv_fp8_storage_t __nv_cvt_float_to_fp8(float x, __nv_saturation_t saturate, __nv_fp8_interpretation_t format) {
  return __nv_cvt_double_to_fp8(x, saturate, format);
}
inline __nv_fp8x2_storage_t __nv_cvt_float2_to_fp8x2(float2 v, __nv_saturation_t saturate,
                                                     __nv_fp8_interpretation_t format) {
  return __nv_cvt_float_to_fp8(v.x, saturate, format) | __nv_cvt_float_to_fp8(v.y, saturate, format) << 8;
}
inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t bits, __nv_fp8_interpretation_t format) {
  return __half(format == __NV_E4M3 ? kb::host::Format<4, 3, false>::decode(bits)
                                    : kb::host::Format<5, 2>::decode(bits));
}
inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t bits, __nv_fp8_interpretation_t format) {
  return {__nv_cvt_fp8_to_halfraw(bits, format).x, __nv_cvt_fp8_to_halfraw(bits >> 8, format).x};
}

#define KB_FP8(name, format) \
  struct __nv_fp8_##name { \
    __nv_fp8_storage_t __x; \
    __nv_fp8_##name() = default; \
    template <class T> \
    explicit __nv_fp8_##name(const T& x) : __x(__nv_cvt_double_to_fp8(double(x), __NV_SATFINITE, format)) {} \
    template <class T, class = kb::host::Arithmetic<T>> explicit operator T() const { return T(float(*this)); } \
    explicit operator float() const { return __half(__nv_cvt_fp8_to_halfraw(__x, format)); } \
  }; \
  struct __nv_fp8x2_##name { \
    __nv_fp8x2_storage_t __x; \
    __nv_fp8x2_##name() = default; \
    explicit __nv_fp8x2_##name(float2 v) : __x(__nv_cvt_float2_to_fp8x2(v, __NV_SATFINITE, format)) {} \
    explicit __nv_fp8x2_##name(__half2 v) : __nv_fp8x2_##name(__half22float2(v)) {} \
    explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, format); } \
    explicit operator float2() const { return __half22float2(operator __half2()); } \
  }; \
  struct __nv_fp8x4_##name { \
    __nv_fp8x4_storage_t __x; \
    __nv_fp8x4_##name() = default; \
    explicit __nv_fp8x4_##name(float4 v) \
        : __x(__nv_fp8x2_##name(float2{v.x, v.y}).__x | __nv_fp8x2_##name(float2{v.z, v.w}).__x << 16) {} \
    explicit operator float4() const { \
      const __half2 low = __nv_cvt_fp8x2_to_halfraw2(__x, format); \
      const __half2 high = __nv_cvt_fp8x2_to_halfraw2(__x >> 16, format); \
      return {low.x, low.y, high.x, high.y}; \
    } \
  };
KB_FP8(e4m3, __NV_E4M3)
KB_FP8(e5m2, __NV_E5M2)
