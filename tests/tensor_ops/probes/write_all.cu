#include "dispatch.cuh"

// Neighbouring threads write neighbouring elements, each through a moved view, and read them back through a const one.
template <class T, int Rank>
__device__ void write_one(kb::TensorRef<T, Rank> ref, Index i, const int* inputs, int* read_back) {
  const Index count = ref.extent().product();
  (ref.batch(i / count) + kb::coordinate_of(i % count, ref.extent())).data(0) = inputs[i];
  read_back[i] = int(ref.const_ref().at_index(i));
}

// Every type as a matrix, and the last one at every rank.
__global__ void write_all(const void* packed, int rank, int type, int count, const int* inputs, int* read_back) {
  kb::for_each_index(0, count, [&](Index i) {
    if (rank != 2) return with_ref<kb::s4>(packed, rank, [&](auto ref) { write_one(ref, i, inputs, read_back); });
    List<kb::b1, kb::s2, kb::u2, kb::u4, kb::bf16, kb::s4>::at(type, [&](auto element) {
      write_one(*static_cast<const kb::TensorRef<decltype(element), 2>*>(packed), i, inputs, read_back);
    });
  });
}
