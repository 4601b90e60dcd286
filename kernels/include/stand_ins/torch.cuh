// The types that PyTorch extensions pass to kernels, with PyTorch's layouts. Read after cuda_fp16.h and cuda_bf16.h.
#pragma once

#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__
#define C10_WARP_SIZE 32

namespace c10 {

// Computes in float, and rounds when it is stored.
#define KB_TORCH_FLOAT(Name, Storage)                                              \
  struct Name {                                                                    \
    Storage value;                                                                 \
    Name() = default;                                                              \
    template <class From> Name(From number) : value(float(number)) {}              \
    operator float() const { return float(value); }                                \
    operator Storage() const { return value; }                                     \
    friend Name operator-(Name a) { return -float(a); }                            \
    KB_TORCH_OPERATOR(Name, +) KB_TORCH_OPERATOR(Name, -) KB_TORCH_OPERATOR(Name, *) KB_TORCH_OPERATOR(Name, /) \
  }
#define KB_TORCH_OPERATOR(Name, op)                                                \
  friend Name operator op(Name a, Name b) { return float(a) op float(b); }         \
  friend Name operator op(Name a, int b) { return a op Name(b); }                  \
  friend Name operator op(int a, Name b) { return Name(a) op b; }                  \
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

namespace at {

using namespace c10;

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
}
