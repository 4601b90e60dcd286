#include <kernelbed/tensor_ref.cuh>

// Called once for each coordinate. A TensorRef carries its layout, so this works on any.
struct BiasRelu {
  __device__ void operator()(kb::Coord<2> at, kb::TensorRef<const float, 2> x, kb::TensorRef<const float, 1> bias,
                             float gain, kb::TensorRef<kb::bf16, 2> y) const {
    y[at] = kb::bf16(fmaxf(gain * x[at] + bias.at(at[1]), 0));
  }
};
