// Applies a functor to every coordinate of a tensor, to its diagonal, or to every index of a flat block.
//
//   struct Scale {
//     __device__ void operator()(kb::Coord<2> at, kb::TensorRef<float, 2> x, float factor) const { x[at] *= factor; }
//   };
//
// The first parameter is the coordinate (a kb::Index for a block). The others are the launch's `args`.
#pragma once

#include "tensor_ref.cuh"

namespace kb {

// Shares [start, end) among the threads of a one-dimensional grid of any size.
template <class Body>
__device__ inline void for_each_index(Index start, Index end, Body body) {
  const Index threads = Index(gridDim.x) * blockDim.x;
  for (Index index = start + Index(blockIdx.x) * blockDim.x + threadIdx.x; index < end; index += threads) body(index);
}

namespace detail {

template <class T> struct Plain { using Type = T; };
template <class T> struct Plain<const T&> { using Type = T; };

template <int Position, class... Types>
struct Nth {
  static_assert(Position < 0, "the launch has more args than the functor has parameters after its first");
};
template <int Position, class First, class... Rest>
struct Nth<Position, First, Rest...> : Nth<Position - 1, Rest...> {};
template <class First, class... Rest>
struct Nth<0, First, Rest...> : Plain<First> {};

template <int Position, class Call> struct ParameterOf;
template <int Position, class Functor, class... Types>
struct ParameterOf<Position, void (Functor::*)(Types...)> : Nth<Position, Types...> {};
template <int Position, class Functor, class... Types>
struct ParameterOf<Position, void (Functor::*)(Types...) const> : Nth<Position, Types...> {};

template <class Argument>
__device__ inline Argument in_batch(Argument argument, Index) {
  return argument;
}

template <class T, int Rank>
__device__ inline TensorRef<T, Rank> in_batch(TensorRef<T, Rank> tensor, Index batch) {
  return tensor.batch_count() > 1 ? tensor.batch(batch) : tensor;
}

}  // namespace detail

// The type of one of a functor's parameters, so that a launch can name its kernel without knowing them.
template <class Functor, int Position>
using FunctorParameter = typename detail::ParameterOf<Position, decltype(&Functor::operator())>::Type;

template <int Rank>
struct TensorRange {
  Coord<Rank> extent;
  Coord<Rank> step;  // axis by axis, how many threads apart its neighbours are: threads follow the order of memory
  Index batch_count;
};

struct IndexRange {
  Index start, end;
  Index batch_count;
};

// Over a batched tensor, the functor runs for each batch, and batched TensorRef arguments point at that batch.
template <class Functor, int Rank, class... Arguments>
__global__ void for_each_tensor(TensorRange<Rank> range, Arguments... arguments) {
  const Index count = range.extent.product();
  for_each_index(0, range.batch_count * count, [&](Index index) {
    const Index batch = range.batch_count > 1 ? index / count : 0;
    Coord<Rank> coord;
    for (int axis = 0; axis < Rank; ++axis) coord[axis] = index / range.step[axis] % range.extent[axis];
    Functor{}(coord, detail::in_batch(arguments, batch)...);
  });
}

template <class Functor, int Rank, class... Arguments>
__global__ void for_each_diagonal(IndexRange range, Arguments... arguments) {
  const Index count = range.end - range.start;
  for_each_index(0, range.batch_count * count, [&](Index index) {
    Coord<Rank> coord;
    for (int axis = 0; axis < Rank; ++axis) coord[axis] = range.start + index % count;
    Functor{}(coord, detail::in_batch(arguments, index / count)...);
  });
}

template <class Functor, class... Arguments>
__global__ void for_each_block(IndexRange range, Arguments... arguments) {
  for_each_index(range.start, range.end, [&](Index index) { Functor{}(index, arguments...); });
}

}  // namespace kb
