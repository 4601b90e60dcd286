// The element types, named as in the config, and conversions between them. Needs no toolkit header.
#pragma once

namespace kb {

using s8 = signed char;
using u8 = unsigned char;
using s16 = short;
using u16 = unsigned short;
using s32 = int;
using u32 = unsigned int;
using s64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// Rounds once, to nearest even. Integers and floats of up to 8 bits saturate, and NaN becomes 0 in an integer.
template <class To, class From>
__device__ inline To convert(From value);

template <class To, class From>
__device__ inline To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From), "bit_cast needs types of one size");
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

// Each of these structs holds its encoding in `bits`, reads as a built-in number, and is set through kb::convert.
#define KB_ELEMENT(Name, Storage, Number)                                       \
  struct Name {                                                                 \
    Storage bits;                                                               \
    Name() = default;                                                           \
    template <class From>                                                       \
    __device__ explicit Name(From value) : bits(convert<Name>(value).bits) {}   \
    template <class From>                                                       \
    __device__ Name& operator=(From value) { return *this = Name(value); }      \
    __device__ inline operator Number() const;                                  \
  }
KB_ELEMENT(b1, u8, int);  // One value in a register. In memory sub-byte types are packed: see TensorRef.
KB_ELEMENT(s2, u8, int);
KB_ELEMENT(u2, u8, int);
KB_ELEMENT(s4, u8, int);
KB_ELEMENT(u4, u8, int);
KB_ELEMENT(b8, u8, int);  // The config's bool. Unlike C++'s, it can show a byte that is neither 0 nor 1.
KB_ELEMENT(e2m1, u8, float);
KB_ELEMENT(e4m3, u8, float);
KB_ELEMENT(e5m2, u8, float);
KB_ELEMENT(e8m0, u8, float);
KB_ELEMENT(f16, u16, float);
KB_ELEMENT(bf16, u16, float);
KB_ELEMENT(tf32, u32, float);
#undef KB_ELEMENT

struct alignas(8) cf32 {
  f32 real, imag;
};
struct alignas(16) cf64 {
  f64 real, imag;
};

#define KB_COMPLEX_ARITHMETIC(C)                                                                   \
  __device__ inline C operator+(C a, C b) { return {a.real + b.real, a.imag + b.imag}; }           \
  __device__ inline C operator-(C a, C b) { return {a.real - b.real, a.imag - b.imag}; }           \
  __device__ inline C operator*(C a, C b) {                                                        \
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};                 \
  }                                                                                                \
  __device__ inline C& operator+=(C& a, C b) { return a = a + b; }                                 \
  __device__ inline bool operator==(C a, C b) { return a.real == b.real && a.imag == b.imag; }
KB_COMPLEX_ARITHMETIC(cf32)
KB_COMPLEX_ARITHMETIC(cf64)
#undef KB_COMPLEX_ARITHMETIC

enum class Kind { kSigned, kUnsigned, kFloat, kComplex, kOther };

template <class PartType, class NumberType, int Bits, Kind TheKind, int Precision>
struct TraitsRow {
  using Part = PartType;      // of a complex number; else the type itself
  using Number = NumberType;  // a built-in type that holds every value of a part
  static constexpr int kBits = Bits;
  static constexpr Kind kKind = TheKind;
  static constexpr int kPrecision = Precision;  // significand bits with the hidden one, or magnitude bits
  static constexpr bool kIsInteger = TheKind == Kind::kSigned || TheKind == Kind::kUnsigned;
  static constexpr bool kIsComplex = TheKind == Kind::kComplex;
};

// Any other type, such as __half or a struct, can be held in a TensorRef too.
template <class T> struct Traits : TraitsRow<T, T, 8 * sizeof(T), Kind::kOther, 0> {};
template <class T> struct Traits<const T> : Traits<T> {};
template <> struct Traits<b1> : TraitsRow<b1, int, 1, Kind::kUnsigned, 1> {};
template <> struct Traits<s2> : TraitsRow<s2, int, 2, Kind::kSigned, 1> {};
template <> struct Traits<u2> : TraitsRow<u2, int, 2, Kind::kUnsigned, 2> {};
template <> struct Traits<s4> : TraitsRow<s4, int, 4, Kind::kSigned, 3> {};
template <> struct Traits<u4> : TraitsRow<u4, int, 4, Kind::kUnsigned, 4> {};
template <> struct Traits<b8> : TraitsRow<b8, int, 8, Kind::kUnsigned, 1> {};
template <> struct Traits<s8> : TraitsRow<s8, int, 8, Kind::kSigned, 7> {};
template <> struct Traits<u8> : TraitsRow<u8, int, 8, Kind::kUnsigned, 8> {};
template <> struct Traits<s16> : TraitsRow<s16, int, 16, Kind::kSigned, 15> {};
template <> struct Traits<u16> : TraitsRow<u16, int, 16, Kind::kUnsigned, 16> {};
template <> struct Traits<s32> : TraitsRow<s32, int, 32, Kind::kSigned, 31> {};
template <> struct Traits<u32> : TraitsRow<u32, s64, 32, Kind::kUnsigned, 32> {};
template <> struct Traits<s64> : TraitsRow<s64, s64, 64, Kind::kSigned, 63> {};
template <> struct Traits<u64> : TraitsRow<u64, u64, 64, Kind::kUnsigned, 64> {};
template <> struct Traits<long> : Traits<s64> {};           // int64_t
template <> struct Traits<unsigned long> : Traits<u64> {};  // size_t
template <> struct Traits<bool> : Traits<u8> {};
template <> struct Traits<e2m1> : TraitsRow<e2m1, float, 4, Kind::kFloat, 2> {};
template <> struct Traits<e4m3> : TraitsRow<e4m3, float, 8, Kind::kFloat, 4> {};
template <> struct Traits<e5m2> : TraitsRow<e5m2, float, 8, Kind::kFloat, 3> {};
template <> struct Traits<e8m0> : TraitsRow<e8m0, float, 8, Kind::kFloat, 1> {};
template <> struct Traits<f16> : TraitsRow<f16, float, 16, Kind::kFloat, 11> {};
template <> struct Traits<bf16> : TraitsRow<bf16, float, 16, Kind::kFloat, 8> {};
template <> struct Traits<tf32> : TraitsRow<tf32, float, 32, Kind::kFloat, 11> {};
template <> struct Traits<f32> : TraitsRow<f32, float, 32, Kind::kFloat, 24> {};
template <> struct Traits<f64> : TraitsRow<f64, double, 64, Kind::kFloat, 53> {};
template <> struct Traits<cf32> : TraitsRow<f32, float, 64, Kind::kComplex, 24> {};
template <> struct Traits<cf64> : TraitsRow<f64, double, 128, Kind::kComplex, 53> {};

template <class T> constexpr int bits_of = Traits<T>::kBits;
template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

namespace detail {
template <bool First, class A, class B> struct Choose { using Type = A; };
template <class A, class B> struct Choose<false, A, B> { using Type = B; };
}  // namespace detail

template <bool First, class A, class B>
using Choose = typename detail::Choose<First, A, B>::Type;

// The unsigned integer that holds the encoding of a real type.
template <class T>
using Encoding = Choose<sizeof(T) == 1, u8, Choose<sizeof(T) == 2, u16, Choose<sizeof(T) == 4, u32, u64>>>;

template <class T>
__device__ inline Encoding<T> to_bits(T value) {
  return bit_cast<Encoding<T>>(value);
}

// Takes as many of the lowest bits as the type has.
template <class T>
__device__ inline T from_bits(u64 bits) {
  return bit_cast<T>(Encoding<T>(bits & (~0ull >> (64 - bits_of<T>))));
}

}  // namespace kb

#include "convert.cuh"
