// Run-time choice of type and rank, so that the tests need few builds.
#pragma once

#include <kernelbed/for_each.cuh>

using kb::Index;
using kb::u64;

template <class... Types>
struct List {
  template <class Visit>
  __device__ static void at(int position, Visit visit) {
    ((position-- == 0 ? visit(Types()) : void()), ...);
  }
};

// Calls visit with the TensorRef whose packed bytes are given. The layout is the same for every element type.
template <class T, class Visit>
__device__ void with_ref(const void* packed, int rank, Visit visit) {
  if (rank == 1) visit(*static_cast<const kb::TensorRef<T, 1>*>(packed));
  if (rank == 2) visit(*static_cast<const kb::TensorRef<T, 2>*>(packed));
  if (rank == 3) visit(*static_cast<const kb::TensorRef<T, 3>*>(packed));
  if (rank == 4) visit(*static_cast<const kb::TensorRef<T, 4>*>(packed));
  if (rank == 5) visit(*static_cast<const kb::TensorRef<T, 5>*>(packed));
}
