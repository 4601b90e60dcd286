// std::min, std::max and std::clamp, without the seconds that a library's algorithms take to compile.
#pragma once

namespace std {
// A library's own, where one declares them, hide these.
namespace __kb_algorithm {
template <class _T> constexpr const _T& min(const _T& __a, const _T& __b) { return __b < __a ? __b : __a; }
template <class _T> constexpr const _T& max(const _T& __a, const _T& __b) { return __a < __b ? __b : __a; }
template <class _T> constexpr const _T& clamp(const _T& __x, const _T& __low, const _T& __high) {
  return __x < __low ? __low : __high < __x ? __high : __x;
}
}  // namespace __kb_algorithm
using namespace __kb_algorithm;
}  // namespace std
