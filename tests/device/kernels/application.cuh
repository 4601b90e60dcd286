#ifndef APPLICATION_CUH
#define APPLICATION_CUH

#include <chrono>
#include <stdexcept>
#include <string>

#define DEVICE_INLINE __device__ __forceinline__
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define DEFINE_LAUNCHER(name, T) \
  void launch_##name(T* x) { scale<T, 4><<<1, 32>>>(x, Settings{}); }
#define DEFINE_HELPER(name, value) \
  __device__ int name() { return value; }

using namespace std::chrono;

class Timer {
 public:
  Timer() : start_(steady_clock::now()) {}
  double seconds() const;

 private:
  steady_clock::time_point start_;
};

inline double Timer::seconds() const { return duration<double>(steady_clock::now() - start_).count(); }

enum Rounding { kDown, kUp };
typedef struct {
  int unused;
} Empty;

// Shared between host and device code.
struct Settings {
  int offset;

  void check() const {
    if (offset < 0) throw std::runtime_error("negative } offset");
  }
  __host__ std::string describe() const { return std::to_string(offset); }
  DEVICE_INLINE int shifted(int value) const { return value + offset; }
};

constexpr int twice(int value) { return 2 * value; }
const int kHalfWidth = CEIL_DIV(31, 2);
const int kLayers(1);
static const int kWidth = twice(kHalfWidth) * kLayers;
static size_t timer_bytes = sizeof(Timer);

DEFINE_HELPER(hundred, 100)

#endif
