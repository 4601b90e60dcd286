#include "dispatch.cuh"

__global__ void offsets_of(const void* packed, int rank, const Index* coords, int count, Index* offsets) {
  with_ref<float>(packed, rank, [&](auto ref) {
    using Coord = decltype(ref.extent());
    kb::for_each_index(0, count, [&](Index i) { offsets[i] = ref.offset(reinterpret_cast<const Coord*>(coords)[i]); });
  });
}
