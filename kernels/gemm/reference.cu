// The device reference: a plain tiled GEMM with 64-bit sums, which shares no code with the kernels that it judges.
// Beside each result it writes the error that a right kernel may make there.
#include <kernelbed/tensor_ref.cuh>

using kb::Index;
template <class T>
using Matrix = kb::TensorRef<T, 2>;

constexpr int kTile = 64, kThreads = 256;
constexpr int kLanes = 16, kEach = kTile / kLanes;  // each thread owns kEach x kEach results, kLanes apart

// The k with start <= k % period < start + width; every k if period is 0.
struct Window {
  Index period, start, width;
  __device__ bool holds(Index k) const { return period == 0 || (k % period >= start && k % period < start + width); }
};

struct Absent {};

// A bias or scales: each element covers a block of the matrix.
template <class T>
struct Spread {
  static constexpr bool kIsGiven = !kb::is_same<T, Absent>;
  const T* data;
  Index batch_stride, row_stride, column_stride, block_rows, block_columns;

  __device__ double at(Index batch, unsigned row, unsigned column) const {
    if constexpr (kIsGiven)
      return kb::convert<double>(data[batch * batch_stride + row / unsigned(block_rows) * row_stride +
                                      column / unsigned(block_columns) * column_stride]);
    else return 0;
  }

  template <class Sum>
  __device__ Sum times(Sum value, Index batch, Index row, Index column) const {
    if constexpr (kIsGiven) return value * at(batch, row, column);
    else return value;
  }
};

// An infinite allowance would pass anything.
__device__ inline float as_slack(double total) { return total - total == 0 ? float(fmin(total, 3.4e38)) : 0.f; }

// The twin of Bound in pipeline/operations/gemm/bound.py, which names the terms.
struct Bound {
  double exact_below, relative, unseen, stagnation, underflow, epilogue;

  __device__ float slack(double peak, double magnitude, double c, double bias, double alpha, double beta) const {
    const double addend = c + bias;
    const double swamped = magnitude > 0 ? stagnation * peak / magnitude : 0;
    const double in_sum = relative * (peak + unseen * magnitude) + fmin(swamped * swamped, 1.0) * peak + underflow;
    const bool is_exact = magnitude <= exact_below;
    const bool stays_exact = is_exact && alpha == rint(alpha) && beta == rint(beta) && c == rint(c) &&
                             bias == rint(bias) && fabs(alpha) * magnitude + addend <= exact_below;
    const double total = fabs(alpha) * (is_exact ? 0 : in_sum) + (stays_exact ? 0 : epilogue * (fabs(alpha) * peak + addend));
    return as_slack(total);
  }
};

template <class T>
__device__ double size_of(T value) {
  if constexpr (kb::Traits<T>::kIsComplex) return fabs(double(value.real)) + fabs(double(value.imag));
  else return fabs(double(value));
}

template <class To, class T>
__device__ To read(const Matrix<const T>& matrix, Index row, Index column) {
  if constexpr (kb::bits_of<T> < 8) return kb::convert<To>(matrix.at(row, column).get());
  else return kb::convert<To>(matrix.at(row, column));
}

// Column k of the matrix that a compressed A and its 2:4 metadata stand for.
template <class To, class T>
__device__ To read_sparse(const Matrix<const T>& a, const Matrix<const kb::u16>& e, Index row, Index k) {
  const int nibble = e.at(row, k / 16) >> (k % 16 / 4 * 4) & 15, place = k % 4;
  if (place == (nibble & 3)) return read<To>(a, row, k / 4 * 2);
  return place == nibble >> 2 ? read<To>(a, row, k / 4 * 2 + 1) : kb::convert<To>(0);
}

template <class Sum, class Magnitude, int kDepth>
struct Panel {
  Sum value[kDepth][kTile + 1];
  Magnitude size[kDepth][kTile + 1];

  // Neighbouring threads follow whichever axis is contiguous.
  template <class Read>
  __device__ void load(bool k_is_contiguous, Read read_at) {
#pragma unroll 1
    for (int i = threadIdx.x; i < kTile * kDepth; i += kThreads) {
      const int k = k_is_contiguous ? i % kDepth : i / kTile, outer = k_is_contiguous ? i / kDepth : i % kTile;
      value[k][outer] = read_at(outer, k);
      size[k][outer] = Magnitude(size_of(value[k][outer]));
    }
  }
};

// Computes rows `first_row` to `m`, before any activation. They take the matrix of B that is `group` after their batch.
// A and B are Matrix types, or stand in for one as a convolution's do.
template <class A, class B, class C, class Sum, class Result, class Magnitude, bool kXor, bool kSparse, class ScaleA,
          class ScaleB, class Bias>
__global__ void __launch_bounds__(kThreads) reference_gemm(
    A a, Matrix<const kb::u16> e, B b, Matrix<const C> c, Matrix<Result> expected,
    Matrix<float> slack, Spread<ScaleA> a_scale, Spread<ScaleB> b_scale, Spread<Bias> bias, Index batches, Index group,
    Index first_row, Index m, Index n, Index k, double alpha, double beta, Window window, Bound bound) {
  constexpr int kDepth = sizeof(Sum) > 8 ? 8 : 16;  // fits static shared memory
  __shared__ Panel<Sum, Magnitude, kDepth> a_panel, b_panel;
  const Index tiles_down = (m - first_row + kTile - 1) / kTile, tiles_across = (n + kTile - 1) / kTile;
  const int row = threadIdx.x / kLanes, column = threadIdx.x % kLanes;
  const Sum zero = kb::convert<Sum>(0);

  for (Index tile = blockIdx.x; tile < batches * tiles_down * tiles_across; tile += gridDim.x) {
    const Index batch = tile / (tiles_down * tiles_across);
    const Index m0 = first_row + tile / tiles_across % tiles_down * kTile, n0 = tile % tiles_across * kTile;
    const auto one_a = a.batch(batch);
    const auto one_b = b.batch(batch + group);
    Sum sum[kEach][kEach] = {};
    Magnitude magnitude[kEach][kEach] = {}, peak[kEach][kEach] = {};

    for (Index k0 = 0; k0 < k; k0 += kDepth) {
      a_panel.load(a.stride(1) == 1, [&](int i, int s) {
        if (m0 + i >= m || k0 + s >= k || !window.holds(k0 + s)) return zero;
        Sum value;
        if constexpr (kSparse) value = read_sparse<Sum>(one_a, e.batch(batch), m0 + i, k0 + s);
        else value = read<Sum>(one_a, m0 + i, k0 + s);
        return a_scale.times(value, batch, m0 + i, k0 + s);
      });
      b_panel.load(b.stride(0) == 1, [&](int j, int s) {
        if (n0 + j >= n || k0 + s >= k || !window.holds(k0 + s)) return zero;
        return b_scale.times(read<Sum>(one_b, k0 + s, n0 + j), batch + group, k0 + s, n0 + j);
      });
      __syncthreads();
#pragma unroll 4
      for (int s = 0; s < kDepth; ++s)
#pragma unroll
        for (int i = 0; i < kEach; ++i)
#pragma unroll
          for (int j = 0; j < kEach; ++j) {
            const Sum x = a_panel.value[s][row + i * kLanes], y = b_panel.value[s][column + j * kLanes];
            if constexpr (kXor) {
              sum[i][j] += Sum(x != y);
              magnitude[i][j] += Magnitude(x != y);
            } else {
              sum[i][j] += x * y;
              magnitude[i][j] += a_panel.size[s][row + i * kLanes] * b_panel.size[s][column + j * kLanes];
            }
          }
#pragma unroll
      for (int i = 0; i < kEach * kEach; ++i) {
        Magnitude& highest = peak[i / kEach][i % kEach];
        highest = fmax(highest, Magnitude(size_of(sum[i / kEach][i % kEach])));
      }
      __syncthreads();
    }

    // An unrolled epilogue takes seconds to compile. It indexes copies, so that the sums stay in registers.
    struct { Sum sum; Magnitude peak, magnitude; } totals[kEach * kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i)
#pragma unroll
      for (int j = 0; j < kEach; ++j) totals[i * kEach + j] = {sum[i][j], peak[i][j], magnitude[i][j]};
#pragma unroll 1
    for (int each = 0; each < kEach * kEach; ++each) {
      const int i = each / kEach, j = each % kEach;
      const Index r = m0 + row + i * kLanes, s = n0 + column + j * kLanes;
      if (r >= m || s >= n) continue;
      const Result addend = beta ? kb::convert<Result>(beta) * read<Result>(c.batch(batch), r, s) : kb::convert<Result>(0);
      const double shift = bias.at(batch + group, r, s);
      expected.batch(batch).at(r, s) =
          kb::convert<Result>(alpha) * kb::convert<Result>(totals[each].sum) + addend + kb::convert<Result>(shift);
      slack.batch(batch).at(r, s) =
          bound.slack(totals[each].peak, totals[each].magnitude, size_of(addend), fabs(shift), alpha, beta);
    }
  }
}

// `function` counts through FUNCTIONS in pipeline/operations/gemm/activation.py.
__device__ inline double activation(int function, double x) {
  switch (function) {
    case 0: return x;
    case 1: return x < 0 ? 0 : x;
    case 2: return x / 2 * erfc(-x * 0.7071067811865476);
    case 3: return x / (1 + exp(-1.5957691216057308 * (x + 0.044715 * x * x * x)));
    default: return x / (1 + exp(-x));
  }
}

// The twin of `activate` there. `columns` are D's. Unless it is gated, x and y may be the same.
__global__ void activate(Matrix<const double> xs, Matrix<const float> x_slacks, Matrix<double> ys,
                         Matrix<float> y_slacks, Index batches, Index m, Index columns, int function, bool bends,
                         bool gated, double evaluation_error, double unit) {
  const Index count = batches * m * columns;
  for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += Index(gridDim.x) * blockDim.x) {
    const Index batch = i / (m * columns), row = i / columns % m, column = i % columns;
    const double x = xs.batch(batch).at(row, column), reach = x_slacks.batch(batch).at(row, column);
    double y = activation(function, x);
    double slack = fmax(fabs(activation(function, x + reach) - y), fabs(activation(function, x - reach) - y));
    slack += (bends ? fmin(0.4 * reach * reach, 0.28) : 0) + evaluation_error * fabs(x);
    if (gated) {
      const double value = xs.batch(batch).at(row, column + columns);
      const double value_slack = x_slacks.batch(batch).at(row, column + columns);
      slack = slack * (fabs(value) + value_slack) + fabs(y) * value_slack;
      y *= value;
      if (slack != 0 || fabs(y) * unit > 1) slack += 2 * unit * fabs(y);
    }
    ys.batch(batch).at(row, column) = y;
    y_slacks.batch(batch).at(row, column) = as_slack(slack);
  }
}

template <class Part>
__device__ double rounded_width(double exact, double slack) {
  const double low = kb::convert<double>(kb::convert<Part>(exact - slack));
  const double high = kb::convert<double>(kb::convert<Part>(exact + slack));
  return high > low ? high - low : 0;
}

// How far apart two right results of type D may be. The tensors are packed alike.
template <class D, class Result>
__global__ void interval_width(const Result* expected, const float* slack, float* width, Index count) {
  using Part = typename kb::Traits<D>::Part;
  for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += Index(gridDim.x) * blockDim.x) {
    double widest;
    if constexpr (kb::Traits<Result>::kIsComplex)
      widest = fmax(rounded_width<Part>(expected[i].real, slack[i]), rounded_width<Part>(expected[i].imag, slack[i]));
    else
      widest = rounded_width<Part>(double(expected[i]), slack[i]);
    width[i] = __double2float_ru(fmin(widest, 3.4e38));
  }
}

template <class T>
__global__ void expand(Matrix<const T> a, Matrix<const kb::u16> e, Matrix<T> dense, Index batches, Index m, Index k) {
  for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < batches * m * k; i += Index(gridDim.x) * blockDim.x) {
    const Index batch = i / (m * k), row = i / k % m, column = i % k;
    dense.batch(batch).at(row, column) = read_sparse<T>(a.batch(batch), e.batch(batch), row, column);
  }
}
