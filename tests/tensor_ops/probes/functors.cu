#include <kernelbed/for_each.cuh>

struct AddCoordinate {
  __device__ void operator()(kb::Coord<3> at, kb::TensorRef<float, 3> x, float base) const {
    x[at] += (at[0] * base + at[1]) * base + at[2] + 1;
  }
};

struct AddOffset {
  __device__ void operator()(kb::Index offset, float* x) const { x[offset] += offset + 1; }
};
