// How an exported file makes its tensor maps. It asks the runtime for the driver's function, and so needs no -lcuda.
#include <cuda.h>

#include <initializer_list>

namespace support {

struct alignas(64) TensorMap {
  unsigned char bytes[sizeof(CUtensorMap)];
};

template <class T> const T* list(const std::initializer_list<T>& values) { return values.begin(); }

template <class Encode, class... T> cudaError_t encode(const char* name, TensorMap& map, const T&... values) {
  void* function = nullptr;
  KB_TRY(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr));
  CUtensorMap encoded;
  if (!function || reinterpret_cast<Encode*>(function)(&encoded, values...)) return cudaErrorInvalidValue;
  std::memcpy(&map, &encoded, sizeof(map));
  return cudaSuccess;
}

}  // namespace support
