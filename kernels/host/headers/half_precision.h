// What cuda_fp16.h and cuda_bf16.h have in common. Each includes it once, having defined:
//   KB_HALF and KB_PAIR, the types; KB_FORMAT; KB_HAS_OPERATORS; and KB_NAMED and KB_NAMED_TYPE, which build names.
// Arithmetic is done in double and rounded once more, which gives the correctly rounded result.

#define KB_RAW KB_NAMED_TYPE(_raw)
#define KB_RAW2 KB_NAMED_TYPE(2_raw)

struct alignas(2) KB_RAW { unsigned short x; };
struct alignas(4) KB_RAW2 { unsigned short x, y; };

struct alignas(2) KB_HALF {
  unsigned short __x;

  KB_HALF() = default;
  constexpr KB_HALF(KB_RAW raw) : __x(raw.x) {}
  template <class T, class = kb::host::Arithmetic<T>> KB_HALF(T value) : __x(KB_FORMAT::encode(double(value))) {}
  template <class T, class = decltype(T::__x)> explicit KB_HALF(const T& other) : KB_HALF(float(other)) {}
  KB_HALF(const KB_HALF&) = default;
  template <class = void> KB_HALF(const volatile KB_HALF& other) : __x(other.__x) {}
  KB_HALF& operator=(const KB_HALF&) = default;
  template <class = void> void operator=(KB_HALF other) volatile { __x = other.__x; }
  operator float() const { return KB_FORMAT::decode(__x); }
  operator float() const volatile { return KB_FORMAT::decode(__x); }
  operator KB_RAW() const { return {__x}; }
};

struct alignas(4) KB_PAIR {
  KB_HALF x, y;

  KB_PAIR() = default;
  constexpr KB_PAIR(const KB_HALF& x, const KB_HALF& y) : x(x), y(y) {}
  constexpr KB_PAIR(KB_RAW2 raw) : x(KB_RAW{raw.x}), y(KB_RAW{raw.y}) {}
  operator KB_RAW2() const { return {x.__x, y.__x}; }
};

#define KB_ON_PAIRS_1(name, one) inline KB_PAIR name(KB_PAIR a) { return {one(a.x), one(a.y)}; }
#define KB_ON_PAIRS_2(name, one) inline KB_PAIR name(KB_PAIR a, KB_PAIR b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define KB_ON_PAIRS_3(name, one) \
  inline KB_PAIR name(KB_PAIR a, KB_PAIR b, KB_PAIR c) { return {one(a.x, b.x, c.x), one(a.y, b.y, c.y)}; }

#define KB_OPERATION(name, op) \
  inline KB_HALF __h##name(KB_HALF a, KB_HALF b) { return double(a) op double(b); } \
  inline KB_HALF __h##name##_rn(KB_HALF a, KB_HALF b) { return __h##name(a, b); } \
  inline KB_HALF __h##name##_sat(KB_HALF a, KB_HALF b) { return __saturatef(__h##name(a, b)); } \
  KB_ON_PAIRS_2(__h##name##2, __h##name) KB_ON_PAIRS_2(__h##name##2_rn, __h##name) \
  KB_ON_PAIRS_2(__h##name##2_sat, __h##name##_sat) \
  KB_OPERATORS(name, op)
#define KB_COMPARISON(name, op) \
  inline bool __h##name(KB_HALF a, KB_HALF b) { return !kb::host::unordered(a, b) && float(a) op float(b); } \
  inline bool __h##name##u(KB_HALF a, KB_HALF b) { return kb::host::unordered(a, b) || float(a) op float(b); } \
  inline bool __hb##name##2(KB_PAIR a, KB_PAIR b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
  KB_ON_PAIRS_2(__h##name##2, __h##name) KB_COMPARE_OPERATORS(op)

#if KB_HAS_OPERATORS
#define KB_OPERATORS(name, op) \
  inline KB_HALF operator op(const KB_HALF& a, const KB_HALF& b) { return __h##name(a, b); } \
  inline KB_PAIR operator op(const KB_PAIR& a, const KB_PAIR& b) { return __h##name##2(a, b); } \
  inline KB_HALF& operator op##=(KB_HALF& a, const KB_HALF& b) { return a = a op b; } \
  inline KB_PAIR& operator op##=(KB_PAIR& a, const KB_PAIR& b) { return a = a op b; }
#define KB_COMPARE_OPERATORS(op) \
  inline bool operator op(const KB_HALF& a, const KB_HALF& b) { return float(a) op float(b); }
inline KB_HALF operator+(const KB_HALF& a) { return a; }
inline KB_HALF operator-(const KB_HALF& a) { return -float(a); }
inline KB_PAIR operator-(const KB_PAIR& a) { return {-a.x, -a.y}; }
inline bool operator==(const KB_PAIR& a, const KB_PAIR& b) {
  return float(a.x) == float(b.x) && float(a.y) == float(b.y);
}
#else
#define KB_OPERATORS(name, op)
#define KB_COMPARE_OPERATORS(op)
#endif

KB_OPERATION(add, +) KB_OPERATION(sub, -) KB_OPERATION(mul, *) KB_OPERATION(div, /)
KB_COMPARISON(eq, ==) KB_COMPARISON(ne, !=) KB_COMPARISON(lt, <)
KB_COMPARISON(le, <=) KB_COMPARISON(gt, >) KB_COMPARISON(ge, >=)

inline bool __hisnan(KB_HALF a) { return isnan(float(a)); }
inline int __hisinf(KB_HALF a) { return isinf(float(a)) ? (float(a) < 0 ? -1 : 1) : 0; }
inline KB_HALF __hneg(KB_HALF a) { return -float(a); }
inline KB_HALF __habs(KB_HALF a) { return fabsf(a); }
inline KB_HALF __hmax(KB_HALF a, KB_HALF b) { return fmaxf(a, b); }
inline KB_HALF __hmin(KB_HALF a, KB_HALF b) { return fminf(a, b); }
inline KB_HALF __hmax_nan(KB_HALF a, KB_HALF b) { return __hisnan(a) ? a : __hisnan(b) ? b : __hmax(a, b); }
inline KB_HALF __hmin_nan(KB_HALF a, KB_HALF b) { return __hisnan(a) ? a : __hisnan(b) ? b : __hmin(a, b); }
inline KB_HALF __hfma(KB_HALF a, KB_HALF b, KB_HALF c) { return double(a) * double(b) + double(c); }
inline KB_HALF __hfma_sat(KB_HALF a, KB_HALF b, KB_HALF c) { return __saturatef(__hfma(a, b, c)); }
inline KB_HALF __hfma_relu(KB_HALF a, KB_HALF b, KB_HALF c) { return __hmax_nan(__hfma(a, b, c), 0); }
KB_ON_PAIRS_1(__hisnan2, __hisnan) KB_ON_PAIRS_1(__hneg2, __hneg) KB_ON_PAIRS_1(__habs2, __habs)
KB_ON_PAIRS_2(__hmax2, __hmax) KB_ON_PAIRS_2(__hmin2, __hmin) KB_ON_PAIRS_2(__h2div, __hdiv)
KB_ON_PAIRS_3(__hfma2, __hfma) KB_ON_PAIRS_3(__hfma2_sat, __hfma_sat) KB_ON_PAIRS_3(__hfma2_relu, __hfma_relu)

#define KB_MATH(name, expression) \
  inline KB_HALF h##name(KB_HALF a) { const double x = a; return expression; } \
  KB_ON_PAIRS_1(h2##name, h##name)
KB_MATH(ceil, ceil(x)) KB_MATH(cos, cos(x)) KB_MATH(exp, exp(x)) KB_MATH(exp10, exp10(x)) KB_MATH(exp2, exp2(x))
KB_MATH(floor, floor(x)) KB_MATH(log, log(x)) KB_MATH(log10, log10(x)) KB_MATH(log2, log2(x)) KB_MATH(rcp, 1 / x)
KB_MATH(rint, rint(x)) KB_MATH(rsqrt, rsqrt(x)) KB_MATH(sin, sin(x)) KB_MATH(sqrt, sqrt(x)) KB_MATH(tanh, tanh(x))
KB_MATH(trunc, trunc(x))

inline KB_HALF KB_NAMED(__float2, )(float x) { return x; }
inline KB_HALF KB_NAMED(__double2, )(double x) { return x; }
inline float KB_NAMED(__, 2float)(KB_HALF a) { return a; }
inline KB_PAIR KB_NAMED(make_, 2)(KB_HALF x, KB_HALF y) { return {x, y}; }
inline KB_PAIR KB_NAMED(__halves2, 2)(KB_HALF x, KB_HALF y) { return {x, y}; }
inline KB_PAIR KB_NAMED(__float2, 2_rn)(float x) { return {x, x}; }
inline KB_PAIR KB_NAMED(__floats2, 2_rn)(float x, float y) { return {x, y}; }
inline KB_PAIR KB_NAMED(__float22, 2_rn)(float2 v) { return {v.x, v.y}; }
inline float2 KB_NAMED(__, 22float2)(KB_PAIR a) { return {a.x, a.y}; }
inline float __low2float(KB_PAIR a) { return a.x; }
inline float __high2float(KB_PAIR a) { return a.y; }
inline KB_HALF KB_NAMED(__low2, )(KB_PAIR a) { return a.x; }
inline KB_HALF KB_NAMED(__high2, )(KB_PAIR a) { return a.y; }
inline KB_PAIR KB_NAMED(__low2, 2)(KB_PAIR a) { return {a.x, a.x}; }
inline KB_PAIR KB_NAMED(__high2, 2)(KB_PAIR a) { return {a.y, a.y}; }
inline KB_PAIR KB_NAMED(__lows2, 2)(KB_PAIR a, KB_PAIR b) { return {a.x, b.x}; }
inline KB_PAIR KB_NAMED(__highs2, 2)(KB_PAIR a, KB_PAIR b) { return {a.y, b.y}; }
inline KB_PAIR __lowhigh2highlow(KB_PAIR a) { return {a.y, a.x}; }
inline short KB_NAMED(__, _as_short)(KB_HALF a) { return a.__x; }
inline unsigned short KB_NAMED(__, _as_ushort)(KB_HALF a) { return a.__x; }
inline KB_HALF KB_NAMED(__short_as_, )(short bits) { return KB_RAW{(unsigned short)bits}; }
inline KB_HALF KB_NAMED(__ushort_as_, )(unsigned short bits) { return KB_RAW{bits}; }

#define KB_INTEGER(name, Integer, mode) \
  inline KB_HALF KB_NAMED(__##name##2, _##mode)(Integer x) { return KB_NAMED(__double2, _##mode)(x); } \
  template <class I = Integer> \
  I KB_NAMED(__, 2##name##_##mode)(KB_HALF a) { return kb::host::to_integer<I, kb::host::mode>(float(a)); }
#define KB_IN_MODE(mode) \
  inline KB_HALF KB_NAMED(__double2, _##mode)(double x) { \
    return KB_RAW{(unsigned short)KB_FORMAT::encode(x, kb::host::mode)}; \
  } \
  inline KB_HALF KB_NAMED(__float2, _##mode)(float x) { return KB_NAMED(__double2, _##mode)(x); } \
  KB_INTEGER(short, short, mode) KB_INTEGER(ushort, unsigned short, mode) \
  KB_INTEGER(int, int, mode) KB_INTEGER(uint, unsigned, mode)
KB_IN_MODE(rn) KB_IN_MODE(rz) KB_IN_MODE(ru) KB_IN_MODE(rd)

inline KB_HALF atomicAdd(KB_HALF* address, KB_HALF value) {
  return kb::host::update_atomically(address, [=](KB_HALF old) { return __hadd(old, value); });
}
inline KB_PAIR atomicAdd(KB_PAIR* address, KB_PAIR value) {
  return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};
}

#undef KB_HALF
#undef KB_PAIR
#undef KB_FORMAT
#undef KB_NAMED
#undef KB_NAMED_TYPE
#undef KB_HAS_OPERATORS
#undef KB_OPERATORS
#undef KB_COMPARE_OPERATORS
