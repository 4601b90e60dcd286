// An operation that combines a value into memory, atomically.
#pragma once

#include "../core/decoder.h"

namespace ptx {

struct Reduction {
  enum Operation { add, min, max, inc, dec, bit_and, bit_or, bit_xor, exchange, compare_and_swap };

  Operation operation;
  const Type* type;
  bool flushes = false;  // f32 subnormals, as global memory does

  u64 combine(u64 old, u64 value, u64 replacement = 0) const;
  u64 apply(u8* target, u64 value, u64 replacement = 0) const;  // returns the old value
};

Reduction::Operation take_operation(Decoder& d);

}  // namespace ptx
