// From sums to elements of D, rounded once.
#pragma once

#include <kernelbed/activation.cuh>

#include "../prefetch.cuh"
#include "matrix.cuh"

namespace kb::tiled {

// How many elements D has from (row, column) on, along kMajor.
template <Major kMajor>
__device__ inline int count_from(Part part, int row, int column, int n) {
  const int rows = part.end_row - row, columns = n - column;
  return rows <= 0 || columns <= 0 ? 0 : kMajor == Major::row ? columns : rows;
}

// Scale is the real type in which the two terms are scaled and added. Complex values are scaled part by part.
template <class C, class D, class Scale>
struct Epilogue {
  static constexpr Major kMajor = D::kMajor;
  static constexpr bool kFused = false, kGated = false;
  static_assert(C::kMajor == kMajor);

  C c;
  D d;
  Scale alpha, beta;

  template <int N>
  __device__ auto fetch(Part part, int row, int column, int n) const {
    return c.template read<N>(part.batch, row, column, beta == 0 ? 0 : count_from<kMajor>(part, row, column, n));
  }

  template <class T, int N>
  __device__ void store(Part part, int row, int column, int n, const Sums<T, N>& sums,
                        const Packed<typename C::Element, N>& old) const {
    Packed<typename D::Element, N> result{};
#pragma unroll
    for (int i = 0; i < N; ++i) result.set(i, combine(sums.values[i], old.get(i)));
    d.write(part.batch, row, column, count_from<kMajor>(part, row, column, n), result);
  }

 private:
  template <class T>
  __device__ typename D::Element combine(T sum, typename C::Element old) const {
    if constexpr (Traits<typename D::Element>::kIsComplex) {
      using Complex = Choose<is_same<Scale, f32>, cf32, cf64>;
      const Complex x = convert<Complex>(sum), y = convert<Complex>(old);
      return convert<typename D::Element>(Complex{alpha * x.real + beta * y.real, alpha * x.imag + beta * y.imag});
    } else {
      return convert<typename D::Element>(alpha * convert<Scale>(sum) + beta * convert<Scale>(old));
    }
  }
};

// D = activation(alpha * a_scale * b_scale * sum + beta * C + bias). It is for real types.
template <class C, class D, class Scale, class ScaleA, class ScaleB, class Bias, Activation kActivation, bool kIsGated>
struct FusedEpilogue {
  static constexpr Major kMajor = D::kMajor;
  static constexpr bool kFused = true, kGated = kIsGated;
  using Result = typename D::Element;

  C c;
  D d;
  Scale alpha, beta;
  ScaleA a_scale;
  ScaleB b_scale;
  Bias bias;

  // What one element of D will need.
  __device__ void prefetch(Part part, int row, int column, int n) const {
#pragma unroll
    for (int way = 0; way <= kGated; ++way, column += n / 2) {
      if (beta != 0) prefetch_to_l2(reinterpret_cast<char*>(c.data) + c.bytes(c.offset(part.batch, row, column)));
      if constexpr (is_given<Bias>) prefetch_to_l2(bias.address(part.group, 0, column));
    }
  }

  template <int N>
  __device__ Absent fetch(Part, int, int, int) const {
    return {};
  }

  template <class T, int N>
  __device__ void store(Part part, int row, int column, int n, const Sums<T, N>& sums, Absent) const {
    const int count = count_from<kMajor>(part, row, column, n);
    Packed<Result, N> result{};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int down = kMajor == Major::row ? 0 : i;
      if (i < count) result.set(i, convert<Result>(gate(sums.values[i], part, row + down, column + i - down)));
    }
    d.write(part.batch, row, column, count, result);
  }

  // From the sums of columns `column` and `column + n / 2`.
  template <class T>
  __device__ void store_gated(Part part, int row, int column, int n, T first, T second) const {
    Packed<Result, 1> result{};
    result.set(0, convert<Result>(gate(first, part, row, column) * linear(second, part, row, column + n / 2)));
    d.write(part.batch, row, column, 1, result);
  }

 private:
  template <class T>
  __device__ Scale gate(T sum, Part part, int row, int column) const {
    return activate<kActivation, Result>(linear(sum, part, row, column));
  }

  template <class T>
  __device__ Scale linear(T sum, Part part, int row, int column) const {
    Scale x = alpha * convert<Scale>(sum);
    if constexpr (is_given<ScaleA>) x *= a_scale.template at<Scale>(part.batch, row, 0);
    if constexpr (is_given<ScaleB>) x *= b_scale.template at<Scale>(part.group, 0, column);
    if (beta != 0) x += beta * convert<Scale>(c.template read<1>(part.batch, row, column, 1).get(0));
    if constexpr (is_given<Bias>) x += bias.template at<Scale>(part.group, 0, column);
    return x;
  }
};

template <class Output, class T>
__device__ inline void store_one(const Output& output, Part part, int row, int column, int n, T sum) {
  output.store(part, row, column, n, Sums<T, 1>{sum}, output.template fetch<1>(part, row, column, n));
}

}  // namespace kb::tiled
