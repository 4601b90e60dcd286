// Read before every source. The mangled name of __kb::signature<...> spells out a kernel's parameters.
// Every name here is a reserved one, out of reach of the source's macros.
namespace __kb {

// In the order of KINDS in signature.py.
enum { __pointer, __signed_integer, __unsigned_integer, __floating, __boolean, __other };

template <class _T, bool = __is_enum(_T), bool = __is_class(_T) || __is_union(_T)>
struct __kind {
  static constexpr int __value = _T(0.5) != _T(0) ? __floating : _T(-1) < _T(1) ? __signed_integer : __unsigned_integer;
};
template <class _T> struct __kind<_T, true, false> : __kind<__underlying_type(_T)> {};
template <class _T> struct __kind<_T, false, true> { static constexpr int __value = __other; };
template <class _T> struct __kind<_T*, false, false> { static constexpr int __value = __pointer; };
template <class _T> struct __kind<_T&, false, false> { static constexpr int __value = __pointer; };
template <> struct __kind<bool, false, false> { static constexpr int __value = __boolean; };

template <int... _KindsAndSizes> struct __codes;
template <class... _Parameters> struct __types;
template <class _Codes, class _Types> struct __description;

template <class... _P>
__description<__codes<__kind<_P>::__value..., int(sizeof(_P))...>, __types<_P...>>* __describe(void (*)(_P...));

template <class _Description> __global__ void __signature() {}

}  // namespace __kb
