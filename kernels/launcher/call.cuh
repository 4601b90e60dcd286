// Read before a launcher's source: how to call a host function of any signature.
// Every name here is a reserved one, out of reach of the source's macros.
#include <stand_ins/signature.cuh>
#include <type_traits>
#include <utility>

namespace __kb {

template <class _R, class... _P> constexpr auto __only(_R (*__function)(_P...)) { return __function; }

template <class... _P>
struct __overload {
  template <class _R> static constexpr auto __of(_R (*__function)(_P...)) { return __function; }
};

// A reference is given as the value that it refers to.
template <class _R, class... _P> auto __by_value(_R (*)(_P...)) -> void (*)(std::decay_t<_P>...);

template <class _T>
struct __argument {
  alignas(_T) unsigned char __bytes[sizeof(_T)];
  explicit __argument(const void* __from) { __builtin_memcpy(__bytes, __from, sizeof(_T)); }
  _T& __get() { return *reinterpret_cast<_T*>(__bytes); }
};

// An int or an enum is a status, of which 0 is success. Any other result is dropped.
template <class _R, class... _P, std::size_t... _I>
long __call(_R (*__function)(_P...), void* const* __values, std::index_sequence<_I...>) {
  auto __once = [&]() -> _R {
    return __function(static_cast<_P&&>(__argument<std::decay_t<_P>>(__values[_I]).__get())...);
  };
  if constexpr (std::is_enum<_R>::value || std::is_same<_R, int>::value) return long(__once());
  else return __once(), 0;
}

template <class _R, class... _P> long __call(_R (*__function)(_P...), void* const* __values) {
  return __call(__function, __values, std::index_sequence_for<_P...>());
}

}  // namespace __kb
