// GCC's keywords and built-ins, which nvcc has from its host compiler.
#pragma once

#define __extension__
#define __asm asm
#define __asm__ asm
#define __volatile__ volatile
#define __const const
#define __signed__ signed
#define __builtin_constant_p(value) 0
#define __builtin_trap() __trap()
#define __builtin_memcpy memcpy
#define __builtin_memset memset
#define __builtin_fabsf fabsf
#define __builtin_sqrtf sqrtf
#define __builtin_inff() __builtin_bit_cast(float, 0x7f800000)
#define __builtin_inf() double(__builtin_inff())
#define __builtin_offsetof(Type, member) size_t(__INTADDR__(&((Type*)0)->member))
#ifndef offsetof
#define offsetof __builtin_offsetof
#endif

namespace __kb {

template <class _T> struct __plain { using __type = _T; };
template <class _T> struct __plain<_T&> { using __type = _T; };
template <class _T> struct __plain<_T&&> { using __type = _T; };

// Each is a loop in a constant expression, and an instruction otherwise.
constexpr int __ones(unsigned long long __x) {
  if (!__builtin_is_constant_evaluated()) return __popcll(__x);
  return __x ? 1 + __ones(__x & (__x - 1)) : 0;
}
constexpr int __leading_zeros(unsigned long long __x) {
  if (!__builtin_is_constant_evaluated()) return __clzll(__x);
  return __x ? __leading_zeros(__x >> 1) - 1 : 64;
}

}  // namespace __kb

#define __typeof__(...) typename __kb::__plain<decltype(__VA_ARGS__)>::__type
#define __typeof __typeof__

#define KB_BIT_BUILTINS(suffix, Type)                                                                           \
  constexpr int __builtin_popcount##suffix(Type __x) { return __kb::__ones(__x); }                              \
  constexpr int __builtin_parity##suffix(Type __x) { return __kb::__ones(__x) & 1; }                            \
  constexpr int __builtin_clz##suffix(Type __x) { return __kb::__leading_zeros(__x) - 64 + 8 * sizeof(Type); } \
  constexpr int __builtin_ctz##suffix(Type __x) { return __kb::__ones(~__x & (__x - 1)); }                      \
  constexpr int __builtin_ffs##suffix(Type __x) { return __x ? __builtin_ctz##suffix(__x) + 1 : 0; }
KB_BIT_BUILTINS(, unsigned)
KB_BIT_BUILTINS(l, unsigned long)
KB_BIT_BUILTINS(ll, unsigned long long)
#undef KB_BIT_BUILTINS

constexpr unsigned short __builtin_bswap16(unsigned short __x) { return __x << 8 | __x >> 8; }
constexpr unsigned __builtin_bswap32(unsigned __x) {
  return unsigned(__builtin_bswap16(__x)) << 16 | __builtin_bswap16(__x >> 16);
}
constexpr unsigned long __builtin_bswap64(unsigned long __x) {
  return (unsigned long)__builtin_bswap32(__x) << 32 | __builtin_bswap32(__x >> 32);
}
