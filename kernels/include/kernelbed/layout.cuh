// Coordinates, and layouts: functions from a coordinate to an offset in elements.
#pragma once

#include "types.cuh"

namespace kb {

using Index = s64;

template <int Rank>
struct Coord {
  static_assert(Rank >= 1, "a tensor has at least one axis");
  static constexpr int kRank = Rank;

  Index values[Rank];

  Coord() = default;

  template <class... Rest>
  __device__ Coord(Index first, Rest... rest) : values{first, Index(rest)...} {
    static_assert(1 + sizeof...(Rest) == Rank, "give one position for each axis");
  }

  __device__ Index& operator[](int axis) { return values[axis]; }
  __device__ Index operator[](int axis) const { return values[axis]; }

  __device__ Index product() const {
    Index result = 1;
    for (int axis = 0; axis < Rank; ++axis) result *= values[axis];
    return result;
  }

  __device__ Coord operator+(Coord other) const {
    for (int axis = 0; axis < Rank; ++axis) other[axis] += values[axis];
    return other;
  }

  __device__ Coord operator-(Coord other) const {
    for (int axis = 0; axis < Rank; ++axis) other[axis] = values[axis] - other[axis];
    return other;
  }
};

// The coordinate of a logical index within an extent: the last axis is fastest.
template <int Rank>
__device__ inline Coord<Rank> coordinate_of(Index index, const Coord<Rank>& extent) {
  Coord<Rank> coord;
  for (int axis = Rank - 1; axis > 0; --axis) {
    coord[axis] = index % extent[axis];
    index /= extent[axis];
  }
  coord[0] = index;
  return coord;
}

// One type for every layout, so a kernel is compiled once and the layout is chosen at run time.
// offset = dot(coordinate, stride), but an interleaved axis adds `c / interleave * stride + c % interleave`.
template <int Rank>
struct Layout {
  Coord<Rank> stride;
  int interleave = 1;  // more than 1 only for a matrix
  int interleaved_axis = 0;

  __device__ Index operator()(const Coord<Rank>& coord) const {
    if constexpr (Rank == 2) {
      if (interleave > 1) {
        const bool by_rows = interleaved_axis == 0;
        const Index grouped = by_rows ? coord[0] : coord[1];
        const Index row = by_rows ? grouped / interleave : coord[0];
        const Index column = by_rows ? coord[1] : grouped / interleave;
        return row * stride[0] + column * stride[1] + grouped % interleave;
      }
    }
    Index offset = 0;
    for (int axis = 0; axis < Rank; ++axis) offset += coord[axis] * stride[axis];
    return offset;
  }
};

// These take their strides as CUTLASS's layouts of the same names do.
__device__ inline Layout<2> row_major(Index leading) { return {{leading, 1}}; }
__device__ inline Layout<2> column_major(Index leading) { return {{1, leading}}; }
__device__ inline Layout<2> row_major_interleaved(int group, Index step) { return {{step, group}, group, 0}; }
__device__ inline Layout<2> column_major_interleaved(int group, Index step) { return {{group, step}, group, 1}; }
__device__ inline Layout<4> nhwc(Index w, Index h, Index n) { return {{n, h, w, 1}}; }
__device__ inline Layout<4> nchw(Index h, Index c, Index n) { return {{n, h, 1, c}}; }

template <class... Strides>
__device__ inline Layout<sizeof...(Strides)> strided(Strides... strides) {
  return {Coord<sizeof...(Strides)>(strides...)};
}

}  // namespace kb
