// The functors that benchmarks/tensors.py runs at different block sizes.
#include <kernelbed/for_each.cuh>

struct Scale {
  __device__ void operator()(kb::Coord<2> at, kb::TensorRef<float, 2> x, float factor) const { x[at] *= factor; }
};

struct ScaleBlock {
  __device__ void operator()(kb::Index offset, kb::TensorRef<float, 2> x, float factor) const {
    x.data(offset) *= factor;
  }
};
