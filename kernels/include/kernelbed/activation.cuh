// The activations that a GEMM may end in. Each keeps a NaN.
#pragma once
#include <kernelbed/types.cuh>

namespace kb {

enum class Activation { none, relu, gelu, gelu_tanh, silu };

namespace detail {

__device__ inline float approximate_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// x times the logistic function of 2u.
template <bool kQuick, class T>
__device__ inline T times_logistic(T x, T u) {
  if constexpr (is_same<T, double>) return x / (1 + exp(-2 * u));
  else if constexpr (kQuick) return fmaf(x / 2, approximate_tanh(u), x / 2);
  else return x / (1 + expf(-2 * u));
}

}  // namespace detail

// For a `Result` of 16 bits or fewer it takes the tanh instruction, whose error is far under that type's rounding.
template <Activation kActivation, class Result, class T>
__device__ inline T activate(T x) {
  constexpr bool kQuick = bits_of<Result> <= 16;
  if constexpr (kActivation == Activation::relu) {
    return x < 0 ? 0 : x;
  } else if constexpr (kActivation == Activation::gelu) {
    if constexpr (is_same<T, double>) return x / 2 * (1 + erf(x * 0.7071067811865476));
    else return fmaf(x / 2, erff(x * 0.70710678f), x / 2);
  } else if constexpr (kActivation == Activation::gelu_tanh) {
    return detail::times_logistic<kQuick>(x, x * (T(0.7978845608028654) + T(0.035677408136300125) * (x * x)));
  } else if constexpr (kActivation == Activation::silu) {
    return detail::times_logistic<kQuick>(x, x / 2);
  } else {
    return x;
  }
}

}  // namespace kb
