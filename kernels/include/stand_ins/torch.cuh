// The types that PyTorch extensions pass to kernels, with PyTorch's layouts. Read after cuda_fp16.h and cuda_bf16.h.
#pragma once

#include <cuda/std/limits>

#define C10_DEVICE __device__
#define C10_HOST_DEVICE __device__  // nvcc lets __host__ stand on a variable, and NVRTC does not
#define C10_WARP_SIZE 32
#define C10_RESTRICT __restrict__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_LIKELY(condition) __builtin_expect(bool(condition), 1)
#define C10_UNLIKELY(condition) __builtin_expect(bool(condition), 0)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define CUDA_KERNEL_ASSERT(condition) ((condition) ? void() : __trap())
#define CUDA_KERNEL_LOOP(i, n) \
  for (long i = long(blockIdx.x) * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)

namespace c10 {

// Computes in float, and rounds when it is stored.
#define KB_TORCH_FLOAT(Name, Native)                                               \
  struct Name {                                                                    \
    unsigned short x;                                                              \
    struct from_bits_t {};                                                         \
    static constexpr from_bits_t from_bits() { return {}; }                        \
    Name() = default;                                                              \
    constexpr Name(unsigned short bits, from_bits_t) : x(bits) {}                  \
    template <class From> Name(From number) : x(Native##_raw(Native(float(number))).x) {} \
    operator float() const { return float(operator Native()); }                    \
    operator Native() const { return Native##_raw{x}; }                            \
    friend Name __ldg(const Name* from) { return {::__ldg(&from->x), from_bits()}; } \
    friend Name operator-(Name a) { return -float(a); }                            \
    KB_TORCH_OPERATOR(Name, +) KB_TORCH_OPERATOR(Name, -) KB_TORCH_OPERATOR(Name, *) KB_TORCH_OPERATOR(Name, /) \
  }
#define KB_TORCH_OPERATOR(Name, op)                                                \
  friend Name operator op(Name a, Name b) { return float(a) op float(b); }         \
  friend Name operator op(Name a, int b) { return a op Name(b); }                  \
  friend Name operator op(int a, Name b) { return Name(a) op b; }                  \
  friend Name operator op(Name a, long long b) { return a op Name(b); }            \
  friend Name operator op(long long a, Name b) { return Name(a) op b; }            \
  friend float operator op(Name a, float b) { return float(a) op b; }              \
  friend float operator op(float a, Name b) { return a op float(b); }              \
  friend double operator op(Name a, double b) { return float(a) op b; }            \
  friend double operator op(double a, Name b) { return a op float(b); }            \
  friend Name& operator op##=(Name& a, Name b) { return a = a op b; }
KB_TORCH_FLOAT(Half, __half);
KB_TORCH_FLOAT(BFloat16, __nv_bfloat16);
#undef KB_TORCH_OPERATOR
#undef KB_TORCH_FLOAT

}  // namespace c10

// From the bits of the sign, the greatest and the least normal value, epsilon, and infinity or else NaN.
#define KB_TORCH_LIMITS(Name, sign, greatest, least, step, past_greatest)                      \
  template <> class cuda::std::numeric_limits<c10::Name> {                                     \
   public:                                                                                     \
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false;         \
    static constexpr c10::Name max() { return {greatest, c10::Name::from_bits()}; }            \
    static constexpr c10::Name lowest() { return {sign | greatest, c10::Name::from_bits()}; }  \
    static constexpr c10::Name min() { return {least, c10::Name::from_bits()}; }               \
    static constexpr c10::Name epsilon() { return {step, c10::Name::from_bits()}; }            \
    static constexpr c10::Name infinity() { return {past_greatest, c10::Name::from_bits()}; }  \
  };
KB_TORCH_LIMITS(Half, 0x8000, 0x7bff, 0x0400, 0x1400, 0x7c00)
KB_TORCH_LIMITS(BFloat16, 0x8000, 0x7f7f, 0x0080, 0x3c00, 0x7f80)

inline void gpuAtomicAdd(c10::Half* to, c10::Half value) { atomicAdd((__half*)to, value.operator __half()); }
inline void gpuAtomicAdd(c10::BFloat16* to, c10::BFloat16 value) {
  atomicAdd((__nv_bfloat16*)to, value.operator __nv_bfloat16());
}
inline float gpuAtomicAdd(float* to, float value) { return atomicAdd(to, value); }
inline double gpuAtomicAdd(double* to, double value) { return atomicAdd(to, value); }

namespace at {

using namespace c10;

// The types in which an operation computes, and in which a sum is kept.
template <class T> struct OpMathType { using type = T; };
template <> struct OpMathType<Half> { using type = float; };
template <> struct OpMathType<BFloat16> { using type = float; };
template <class T> using opmath_type = typename OpMathType<T>::type;
template <class T, bool = T(0.5) == T(0)> struct AccumulateType { using type = T; };
template <class T> struct AccumulateType<T, true> { using type = long long; };
template <class T, bool IsCuda> using acc_type = typename AccumulateType<opmath_type<T>>::type;

template <class T> struct DefaultPtrTraits {};
template <class T> struct RestrictPtrTraits {};

template <class T, size_t Rank, class Index>
struct TensorAccessor {
  T* data_;
  const Index *sizes_, *strides_;

  decltype(auto) operator[](Index i) const {
    if constexpr (Rank == 1) return data_[i * strides_[0]];
    else return TensorAccessor<T, Rank - 1, Index>{data_ + i * strides_[0], sizes_ + 1, strides_ + 1};
  }
  Index size(int axis) const { return sizes_[axis]; }
  Index stride(int axis) const { return strides_[axis]; }
  T* data() const { return data_; }
};

// As an argument, it is a struct of the pointer, the sizes and the strides.
template <class T, size_t Rank, class Index>
struct PackedAccessor {
  T* data_;
  Index sizes_[Rank], strides_[Rank];

  decltype(auto) operator[](Index i) const { return TensorAccessor<T, Rank, Index>{data_, sizes_, strides_}[i]; }
  Index size(int axis) const { return sizes_[axis]; }
  Index stride(int axis) const { return strides_[axis]; }
  T* data() const { return data_; }
};

template <class T, size_t Rank, template <class> class = DefaultPtrTraits>
using PackedTensorAccessor32 = PackedAccessor<T, Rank, int>;
template <class T, size_t Rank, template <class> class = DefaultPtrTraits>
using PackedTensorAccessor64 = PackedAccessor<T, Rank, long>;

}  // namespace at

namespace torch {
using namespace at;
namespace headeronly = c10;
}
