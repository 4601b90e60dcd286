// Copies between a tensor of four axes, in any layout, and a packed one in which each block of pixels has become one
// pixel with all their channels. With blocks of one, that only changes the layout and pads the channels.
#include <kernelbed/packed.cuh>
#include <kernelbed/tensor_ref.cuh>

namespace kb::conv {

using Element = ELEMENT;

struct Extent {
  int first, rows, columns, channels;

  __device__ constexpr Index size() const { return Index(first) * rows * columns * channels; }

  __device__ Extent coordinate(u64 index) const {
    const unsigned pixel = index / channels;
    return {int(pixel / columns / rows), int(pixel / columns % rows), int(pixel % columns), int(index % channels)};
  }
};

struct Pair {
  int down, across;
};

constexpr Extent kPlain{PLAIN}, kPacked{PACKED};
constexpr Pair kBlock{BLOCK}, kPad{PAD};
constexpr int kRun = RUN;

__device__ inline Index plain_offset(Extent at) {
  constexpr Index kStrides[] = {STRIDES};
  return at.first * kStrides[0] + at.rows * kStrides[1] + at.columns * kStrides[2] + at.channels * kStrides[3];
}

// A thread makes one run of channels. What lies in the padding is zero.
__global__ void pack(const Element* plain, Element* packed) {
  constexpr Extent kExtent = kPacked;
  const Index index = (Index(blockIdx.x) * blockDim.x + threadIdx.x) * kRun;
  if (index >= kExtent.size()) return;
  const Extent to = kExtent.coordinate(index);
  Packed<Element, kRun> run{};
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const int pixel = (to.channels + i) / kPlain.channels;
    const Extent from{to.first, to.rows * kBlock.down + pixel / kBlock.across - kPad.down,
                      to.columns * kBlock.across + pixel % kBlock.across - kPad.across, (to.channels + i) % kPlain.channels};
    if (pixel < kBlock.down * kBlock.across && unsigned(from.rows) < kPlain.rows && unsigned(from.columns) < kPlain.columns)
      run.set(i, load(plain, plain_offset(from)));
  }
  run.store(packed + index);
}

// A thread writes one element. One that no block covers is zero.
__global__ void unpack(Element* plain, const Element* packed) {
  constexpr Extent kExtent = kPlain;
  const Index index = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index >= kExtent.size()) return;
  const Extent to = kExtent.coordinate(index);
  const int row = to.rows + kPad.down, column = to.columns + kPad.across;
  const Index pixel = (Index(to.first) * kPacked.rows + row / kBlock.down) * kPacked.columns + column / kBlock.across;
  const int channel = (row % kBlock.down * kBlock.across + column % kBlock.across) * kPlain.channels + to.channels;
  const bool is_covered = row / kBlock.down < kPacked.rows && column / kBlock.across < kPacked.columns;
  element(plain, plain_offset(to)) = is_covered ? load(packed, pixel * kPacked.channels + channel) : Element{};
}

}  // namespace kb::conv
