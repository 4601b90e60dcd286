// std::min, std::max and std::clamp, without the seconds that libcu++'s algorithms take to compile.
#pragma once

#ifdef KERNELBED_HOST
#include <algorithm>
#else
namespace std {
template <class _T> constexpr const _T& min(const _T& __a, const _T& __b) { return __b < __a ? __b : __a; }
template <class _T> constexpr const _T& max(const _T& __a, const _T& __b) { return __a < __b ? __b : __a; }
template <class _T> constexpr const _T& clamp(const _T& __x, const _T& __low, const _T& __high) {
  return __x < __low ? __low : __high < __x ? __high : __x;
}
}  // namespace std
#endif
