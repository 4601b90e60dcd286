// float4 and its kin, with the GPU's sizes and alignments.
#pragma once

#define __VECTOR_TYPES_H__  // keeps out the toolkit's own, which cuComplex.h asks for

#define KB_VECTOR4(name, suffix, T, alignment) \
  struct alignas(alignment) name##4##suffix { T x, y, z, w; }; \
  constexpr name##4##suffix make_##name##4##suffix(T x, T y, T z, T w) { return {x, y, z, w}; }
#define KB_VECTORS_BUT_3(name, T) \
  struct name##1 { T x; }; \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
  constexpr name##1 make_##name##1(T x) { return {x}; } \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; } \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  KB_VECTOR4(name, , T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)
#define KB_VECTORS(name, T) \
  struct name##3 { T x, y, z; }; \
  KB_VECTORS_BUT_3(name, T)

KB_VECTORS(char, signed char)
KB_VECTORS(uchar, unsigned char)
KB_VECTORS(short, short)
KB_VECTORS(ushort, unsigned short)
KB_VECTORS(int, int)
KB_VECTORS_BUT_3(uint, unsigned)
KB_VECTORS(long, long)
KB_VECTORS(ulong, unsigned long)
KB_VECTORS(longlong, long long)
KB_VECTORS(ulonglong, unsigned long long)
KB_VECTORS(float, float)
KB_VECTORS(double, double)
KB_VECTOR4(double, _16a, double, 16)
KB_VECTOR4(double, _32a, double, 32)

#undef KB_VECTORS
#undef KB_VECTORS_BUT_3
#undef KB_VECTOR4
