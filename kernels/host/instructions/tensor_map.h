// The 128 bytes of a tensor map, as pipeline/device/host/tma.py writes them. A GPU's are opaque, and differ.
#pragma once

#include "../core/machine.h"
#include "../core/types.h"

namespace ptx {

struct TensorMap {
  static constexpr int kMostAxes = 5;
  static constexpr u64 kMark = 0x50414d524f534e54;

  // Faults unless the address holds one.
  static TensorMap read(Warp& warp, const Instruction& in, int lane, u64 address);

  const Type& type() const;

  // Sizes are one less than they count, and choices are numbered as tensormap.replace numbers them.
  u64 address, stride_bytes[kMostAxes - 1];
  u32 last[kMostAxes];
  u16 box_last[kMostAxes];             // im2col has two: the channels and the pixels
  s16 lower[3], upper[3];              // im2col's corners
  u8 steps[kMostAxes];
  u8 last_axis, element, interleave, swizzle, atomicity, fills_nan, is_im2col;
  u8 unused[26];
  u64 mark;
};
static_assert(sizeof(TensorMap) == 128);

}  // namespace ptx
