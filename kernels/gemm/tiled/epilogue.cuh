// D = alpha * sum + beta * C, rounded once.
#pragma once

#include "matrix.cuh"

namespace kb::tiled {

// Scale is the real type in which the two terms are scaled and added. Complex values are scaled part by part.
template <class C, class D, class Scale>
struct Epilogue {
  static constexpr Major kMajor = D::kMajor;
  static_assert(C::kMajor == kMajor);

  C c;
  D d;
  Scale alpha, beta;

  template <class T, int N>
  __device__ void store(int batch, int row, int column, Extents extents, const Sums<T, N>& sums) const {
    const int rows = extents.m - row, columns = extents.n - column;
    const int count = rows <= 0 || columns <= 0 ? 0 : kMajor == Major::row ? columns : rows;
    const auto old = c.template read<N>(batch, row, column, beta == 0 ? 0 : count);
    Packed<typename D::Element, N> result{};
#pragma unroll
    for (int i = 0; i < N; ++i) result.set(i, combine(sums.values[i], old.get(i)));
    d.write(batch, row, column, count, result);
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

}  // namespace kb::tiled
