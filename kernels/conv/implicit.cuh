// A convolution's tensors as the operands of the tiled GEMM: each element is found where it lies, when it is needed.
#pragma once
#include "../gemm/tiled/matrix.cuh"

namespace kb::conv {

using tiled::Major;

// A large problem is compiled with its sizes, which then fold away. Small ones give none, and share a build.
template <int... kValues, class T>
__device__ constexpr T known(const T& given) {
  if constexpr (sizeof...(kValues) > 0) return {kValues...};
  else return given;
}

// How the filter slides down X, or across it.
struct Axis {
  unsigned size, taps, pad, stride, dilation, outputs;
};

struct Sizes {
  Axis down, across;
  unsigned c, k;  // of one group
};

struct Coordinate {
  unsigned first, row, column, channel;
  bool exists = true;
};

// Each of these is a matrix for each group. Its `inner` axis is the one along which channels follow one another.

// X, by pixel of Y and by (r, s, c).
struct PatchesOfX {
  static __device__ Coordinate find(Sizes sizes, unsigned group, unsigned pixel, unsigned inner) {
    const auto [down, across, c, k] = sizes;
    const unsigned line = pixel / across.outputs, tap = inner / c;
    const unsigned row = line % down.outputs * down.stride + tap / across.taps * down.dilation - down.pad;
    const unsigned column = pixel % across.outputs * across.stride + tap % across.taps * across.dilation - across.pad;
    return {line / down.outputs, row, column, group * c + inner % c, row < down.size && column < across.size};
  }
};

// Y, by pixel of X and by (r, s, k).
struct PatchesOfY {
  static __device__ Coordinate find(Sizes sizes, unsigned group, unsigned pixel, unsigned inner) {
    const auto [down, across, c, k] = sizes;
    const unsigned line = pixel / across.size, tap = inner / k;
    const unsigned row = line % down.size + down.pad - tap / across.taps * down.dilation;
    const unsigned column = pixel % across.size + across.pad - tap % across.taps * across.dilation;
    const bool exists = is_start(down, row) && is_start(across, column);
    return {line / down.size, row / down.stride, column / across.stride, group * k + inner % k, exists};
  }

  // Whether the filter is ever placed there, in the padded image.
  static __device__ bool is_start(Axis axis, unsigned at) {
    return at % axis.stride == 0 && at <= (axis.outputs - 1) * axis.stride;
  }
};

// Y, by its own pixel and by k.
struct PixelsOfY {
  static __device__ Coordinate find(Sizes sizes, unsigned group, unsigned pixel, unsigned inner) {
    const unsigned height = sizes.down.outputs, width = sizes.across.outputs;
    return {pixel / width / height, pixel / width % height, pixel % width, group * sizes.k + inner};
  }
};

// W, by k and by (r, s, c).
struct Filters {
  static __device__ Coordinate find(Sizes sizes, unsigned group, unsigned filter, unsigned inner) {
    const unsigned tap = inner / sizes.c;
    return {group * sizes.k + filter, tap / sizes.across.taps, tap % sizes.across.taps, inner % sizes.c};
  }
};

// W, by (r, s, k) and by c.
struct FiltersByTap {
  static __device__ Coordinate find(Sizes sizes, unsigned group, unsigned outer, unsigned inner) {
    const unsigned tap = outer / sizes.k;
    return {group * sizes.k + outer % sizes.k, tap / sizes.across.taps, tap % sizes.across.taps, inner};
  }
};

// Stands in for a tiled::Matrix of rows x k. With Vectorized, each run lies whole and aligned within one pixel.
template <class T, class Form, bool kInnerIsK, Major TheMajor, bool Vectorized>
struct Implicit {
  using Element = T;
  static constexpr Major kMajor = TheMajor;
  static constexpr bool kVectorized = Vectorized, kInterleaved = true, kImplicit = true;

  const T* data;
  Index strides[4];
  Sizes sizes;

  __device__ Coordinate find(int group, int row, int k) const {
    return Form::find(known<SIZES>(sizes), group, kInnerIsK ? row : k, kInnerIsK ? k : row);
  }

  __device__ const char* address(int group, int row, int k) const {
    return reinterpret_cast<const char*>(data) + u64(offset(find(group, row, k))) * bits_of<T> / 8;
  }

  // The run from (row, k), of which only the first `count` elements exist. Those and the padding read as zero.
  template <int N>
  __device__ Packed<T, N> read(int group, int row, int k, int count) const {
    constexpr int kPerUnit = Packed<T, N>::kPerUnit, kDown = kMajor == Major::column;
    Packed<T, N> run;
#pragma unroll
    for (int first = 0; first < N; first += kPerUnit) {
      Packed<T, kPerUnit> unit{};
#pragma unroll 2
      for (int i = first; i < first + kPerUnit; ++i) {
        const Coordinate at = find(group, row + kDown * i, k + !kDown * i);
        if (i < count && at.exists) unit.set(i - first, load(data, offset(at)));
      }
      run.units[first / kPerUnit] = unit.units[0];
    }
    return run;
  }

 private:
  __device__ Index offset(Coordinate at) const {
    return at.first * strides[0] + at.row * strides[1] + at.column * strides[2] + at.channel * (Vectorized ? 1 : strides[3]);
  }
};

}  // namespace kb::conv
