// CUDA's floating-point functions. The correctly rounded ones give the GPU's bits; the rest are the C library's.
#pragma once

#define KB_FUNCTION(Result, name, parameters, arguments) \
  extern "C" Result(double) name parameters(double) noexcept; \
  extern "C" Result(float) name##f parameters(float) noexcept; \
  inline Result(float) name parameters(float) { return name##f arguments; }
#define KB_SAME(T) T
#define KB_INT(T) int
#define KB_LONG(T) long
#define KB_LONG_LONG(T) long long
#define KB_X(T) (T x)
#define KB_XY(T) (T x, T y)
#define KB_XYZ(T) (T x, T y, T z)
#define KB_XN(T) (T x, int n)
#define KB_X_INT_OUT(T) (T x, int* out)
#define KB_X_OUT(T) (T x, T* out)
// The templates take integers and mixed types as double, as C++ does.
#define KB_UNARY(name) \
  KB_FUNCTION(KB_SAME, name, KB_X, (x)) \
  template <class T, class = decltype(T() % 2)> double name(T x) { return name(double(x)); }
#define KB_BINARY(name) \
  KB_FUNCTION(KB_SAME, name, KB_XY, (x, y)) \
  template <class T, class U, class = kb::host::Arithmetic<T, U>> \
  double name(T x, U y) { return name(double(x), double(y)); }

namespace kb::host {

template <bool> struct Require;
template <> struct Require<true> { using Met = void; };
template <class... T> using Arithmetic = typename Require<(!__is_class(T) && ...)>::Met;

template <class To, class From>
constexpr To bit_cast(const From& from) { return __builtin_bit_cast(To, from); }

}  // namespace kb::host

KB_UNARY(acos) KB_UNARY(acosh) KB_UNARY(asin) KB_UNARY(asinh) KB_UNARY(atan) KB_UNARY(atanh) KB_UNARY(cbrt)
KB_UNARY(ceil) KB_UNARY(cos) KB_UNARY(cosh) KB_UNARY(erf) KB_UNARY(erfc) KB_UNARY(exp) KB_UNARY(exp10) KB_UNARY(exp2)
KB_UNARY(expm1) KB_UNARY(fabs) KB_UNARY(floor) KB_UNARY(j0) KB_UNARY(j1) KB_UNARY(lgamma) KB_UNARY(log) KB_UNARY(log10)
KB_UNARY(log1p) KB_UNARY(log2) KB_UNARY(logb) KB_UNARY(nearbyint) KB_UNARY(rint) KB_UNARY(round) KB_UNARY(sin)
KB_UNARY(sinh) KB_UNARY(sqrt) KB_UNARY(tan) KB_UNARY(tanh) KB_UNARY(tgamma) KB_UNARY(trunc) KB_UNARY(y0) KB_UNARY(y1)
KB_BINARY(atan2) KB_BINARY(copysign) KB_BINARY(fdim) KB_BINARY(fmax) KB_BINARY(fmin) KB_BINARY(fmod) KB_BINARY(hypot)
KB_BINARY(nextafter) KB_BINARY(pow) KB_BINARY(remainder)
KB_FUNCTION(KB_SAME, fma, KB_XYZ, (x, y, z))
KB_FUNCTION(KB_SAME, ldexp, KB_XN, (x, n))
KB_FUNCTION(KB_SAME, scalbn, KB_XN, (x, n))
KB_FUNCTION(KB_SAME, frexp, KB_X_INT_OUT, (x, out))
KB_FUNCTION(KB_SAME, modf, KB_X_OUT, (x, out))
KB_FUNCTION(KB_INT, ilogb, KB_X, (x))
KB_FUNCTION(KB_LONG, lrint, KB_X, (x))
KB_FUNCTION(KB_LONG, lround, KB_X, (x))
KB_FUNCTION(KB_LONG_LONG, llrint, KB_X, (x))
KB_FUNCTION(KB_LONG_LONG, llround, KB_X, (x))
inline float pow(float x, int n) { return powf(x, float(n)); }
extern "C" double nan(const char*) noexcept;
extern "C" float nanf(const char*) noexcept;

// Functions that the C library lacks.
#define KB_DERIVED(name, expression) \
  inline double name(double x) { return expression; } \
  inline float name##f(float x) { return float(name(double(x))); } \
  inline float name(float x) { return name##f(x); }
KB_DERIVED(rsqrt, 1 / sqrt(x))
KB_DERIVED(rcbrt, 1 / cbrt(x))
KB_DERIVED(normcdf, erfc(-x * 0.70710678118654752440) / 2)
KB_DERIVED(sinpi, x == floor(x) ? 0 * x : sin(remainder(x, 2.0) * 3.14159265358979323846))
KB_DERIVED(cospi, sinpi(0.5 - fabs(remainder(x, 2.0))))

#define KB_FOR_EACH_WIDTH(T, f) \
  inline bool isnan(T x) { return __builtin_isnan(x); } \
  inline bool isinf(T x) { return __builtin_isinf(x); } \
  inline bool isfinite(T x) { return __builtin_isfinite(x); } \
  inline bool signbit(T x) { return __builtin_signbit(x); } \
  inline T abs(T x) { return fabs(x); } \
  inline T min(T x, T y) { return fmin(x, y); } \
  inline T max(T x, T y) { return fmax(x, y); } \
  inline T rhypot##f(T x, T y) { return 1 / hypot(x, y); } \
  inline T norm3d##f(T x, T y, T z) { return hypot(hypot(x, y), z); } \
  inline void sincos##f(T x, T* sine, T* cosine) noexcept { *sine = sin(x), *cosine = cos(x); } \
  inline void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
KB_FOR_EACH_WIDTH(float, f)
KB_FOR_EACH_WIDTH(double, )
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline double min(float x, double y) { return fmin(x, y); }
inline double min(double x, float y) { return fmin(x, y); }
inline double max(float x, double y) { return fmax(x, y); }
inline double max(double x, float y) { return fmax(x, y); }

// The GPU's fast approximations are computed at full accuracy.
inline float __expf(float x) { return expf(x); }
inline float __exp10f(float x) { return exp10f(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __log10f(float x) { return log10f(x); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __tanf(float x) { return tanf(x); }
inline float __tanhf(float x) { return tanhf(x); }
inline float __powf(float x, float y) { return powf(x, y); }
inline float __fdividef(float x, float y) { return x / y; }
inline float fdividef(float x, float y) { return x / y; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

inline int __float_as_int(float x) { return kb::host::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return kb::host::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return kb::host::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return kb::host::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return kb::host::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return kb::host::bit_cast<double>(x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double((long long)high << 32 | unsigned(low));
}

extern "C" int fesetround(int) noexcept;

namespace kb::host {

// <fenv.h>'s values.
#if defined(__x86_64__)
enum Rounding { rn = 0, rd = 0x400, ru = 0x800, rz = 0xc00 };
#else
enum Rounding { rn = 0, ru = 0x400000, rd = 0x800000, rz = 0xc00000 };
#endif

// The compiler does not know that the mode matters. So this is never inlined, lest other arithmetic moves in between
// the two changes, and the operands and result pass through memory, lest this arithmetic moves out.
template <class Operation, class... T>
[[gnu::noinline]] auto in_mode(Rounding mode, Operation operation, T... operands) {
  auto through_memory = [](auto value) {
    asm volatile("" : "+m"(value) : : "memory");
    return value;
  };
  fesetround(mode);
  const auto result = through_memory(operation(through_memory(operands)...));
  fesetround(rn);
  return result;
}

template <Rounding Mode, class Operation, class... T>
auto rounded(Operation operation, T... operands) {
  if constexpr (Mode == rn) return operation(operands...);
  else return in_mode(Mode, operation, operands...);
}

// Saturates. NaN becomes 0 from float to 32 bits, and the pattern of the lowest signed value otherwise.
template <class Integer, Rounding Mode, class T>
Integer to_integer(T x) {
  constexpr Integer top_bit = Integer(1ull << (8 * sizeof(Integer) - 1));
  constexpr Integer lowest = top_bit < 0 ? top_bit : 0, highest = Integer(~lowest);
  if (x != x) return sizeof(T) == 8 || sizeof(Integer) == 8 ? top_bit : 0;
  x = Mode == rn ? rint(x) : Mode == rd ? floor(x) : Mode == ru ? ceil(x) : trunc(x);
  return x <= T(lowest) ? lowest : x >= T(highest) ? highest : Integer(x);
}

}  // namespace kb::host

// Templates, so that the compiler spends no time on those that a kernel does not call.
#define KB_ROUNDED(Result, name, mode, parameters, expression, ...) \
  template <kb::host::Rounding Mode = kb::host::mode> Result name##_##mode parameters { \
    return kb::host::rounded<Mode>([] parameters { return Result(expression); }, __VA_ARGS__); \
  }
#define KB_ARITHMETIC(T, letter, fused, mode) \
  KB_ROUNDED(T, __##letter##add, mode, (T x, T y), x + y, x, y) \
  KB_ROUNDED(T, __##letter##sub, mode, (T x, T y), x - y, x, y) \
  KB_ROUNDED(T, __##letter##mul, mode, (T x, T y), x * y, x, y) \
  KB_ROUNDED(T, __##letter##div, mode, (T x, T y), x / y, x, y) \
  KB_ROUNDED(T, __##letter##rcp, mode, (T x), 1 / x, x) \
  KB_ROUNDED(T, __##letter##sqrt, mode, (T x), sqrt(x), x) \
  KB_ROUNDED(T, __##fused, mode, (T x, T y, T z), fma(x, y, z), x, y, z)
#define KB_CONVERSIONS(T, name, Integer, mode) \
  KB_ROUNDED(T, __##name##2##T, mode, (Integer x), x, x) \
  template <class I = Integer> I __##T##2##name##_##mode(T x) { return kb::host::to_integer<I, kb::host::mode>(x); }
#define KB_FOR_EACH_INTEGER(T, mode) \
  KB_CONVERSIONS(T, int, int, mode) KB_CONVERSIONS(T, uint, unsigned, mode) \
  KB_CONVERSIONS(T, ll, long long, mode) KB_CONVERSIONS(T, ull, unsigned long long, mode)
#define KB_FOR_EACH_MODE(mode) \
  KB_ARITHMETIC(float, f, fmaf, mode) KB_ARITHMETIC(double, d, fma, mode) \
  KB_FOR_EACH_INTEGER(float, mode) KB_FOR_EACH_INTEGER(double, mode) \
  KB_ROUNDED(float, __double2float, mode, (double x), x, x)
KB_FOR_EACH_MODE(rn) KB_FOR_EACH_MODE(rz) KB_FOR_EACH_MODE(ru) KB_FOR_EACH_MODE(rd)
