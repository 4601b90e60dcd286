// CUDA's integer functions.
#pragma once

#define KB_MIN_MAX(Result, T, U) \
  inline Result min(T x, U y) { return (Result)x < (Result)y ? x : y; } \
  inline Result max(T x, U y) { return (Result)x > (Result)y ? x : y; }
#define KB_FOR_EACH_SIGN(T) \
  KB_MIN_MAX(T, T, T) KB_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  KB_MIN_MAX(unsigned T, T, unsigned T) KB_MIN_MAX(unsigned T, unsigned T, T)
KB_FOR_EACH_SIGN(int) KB_FOR_EACH_SIGN(long) KB_FOR_EACH_SIGN(long long)

inline unsigned umin(unsigned x, unsigned y) { return min(x, y); }
inline unsigned umax(unsigned x, unsigned y) { return max(x, y); }
inline long long llmin(long long x, long long y) { return min(x, y); }
inline long long llmax(long long x, long long y) { return max(x, y); }
inline unsigned long long ullmin(unsigned long long x, unsigned long long y) { return min(x, y); }
inline unsigned long long ullmax(unsigned long long x, unsigned long long y) { return max(x, y); }

extern "C" int abs(int) noexcept;
extern "C" long labs(long) noexcept;
extern "C" long long llabs(long long) noexcept;
inline long abs(long x) { return labs(x); }
inline long long abs(long long x) { return llabs(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned long long __brevll(unsigned long long x) {
  x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  return __builtin_bswap64((x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f));
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (unsigned __int128)x * y >> 64;
}
inline int __mul24(int x, int y) { return (x << 8 >> 8) * (y << 8 >> 8); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __hadd(int x, int y) { return ((long long)x + y) >> 1; }
inline int __rhadd(int x, int y) { return ((long long)x + y + 1) >> 1; }
inline unsigned __uhadd(unsigned x, unsigned y) { return ((unsigned long long)x + y) >> 1; }
inline unsigned __urhadd(unsigned x, unsigned y) { return ((unsigned long long)x + y + 1) >> 1; }
inline unsigned __sad(int x, int y, unsigned sum) { return sum + (max(x, y) - min(x, y)); }
inline unsigned __usad(unsigned x, unsigned y, unsigned sum) { return sum + (max(x, y) - min(x, y)); }

namespace kb::host {
inline unsigned long long joined(unsigned low, unsigned high) { return (unsigned long long)high << 32 | low; }
}  // namespace kb::host

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) {
  return kb::host::joined(low, high) << n % 32 >> 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned n) {
  return kb::host::joined(low, high) << min(n, 32u) >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) {
  return kb::host::joined(low, high) >> n % 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned n) {
  return kb::host::joined(low, high) >> min(n, 32u);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int byte = 0; byte < 4; ++byte)
    result |= (kb::host::joined(low, high) >> 8 * (selector >> 4 * byte & 7) & 0xff) << 8 * byte;
  return result;
}

inline int __dp4a(char4 x, char4 y, int sum) { return sum + x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w; }
inline unsigned __dp4a(uchar4 x, uchar4 y, unsigned sum) { return sum + x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w; }
inline int __dp4a(int x, int y, int sum) {
  return __dp4a(kb::host::bit_cast<char4>(x), kb::host::bit_cast<char4>(y), sum);
}
inline unsigned __dp4a(unsigned x, unsigned y, unsigned sum) {
  return __dp4a(kb::host::bit_cast<uchar4>(x), kb::host::bit_cast<uchar4>(y), sum);
}
