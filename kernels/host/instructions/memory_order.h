// The modifiers of a memory access that say how it is ordered and cached.
#pragma once

#include "../core/decoder.h"

namespace ptx {

// Returns whether it is strong: one that other threads may be watching, or that watches them.
inline bool take_memory_order(Decoder& d) {
  d.take_one_of({"cta", "cluster", "gpu", "sys"});
  d.ignore({"L1::", "L2::", "mmio", "weak"});
  return d.take_one_of({"volatile", "relaxed", "acquire", "release", "acq_rel", "sc"}) >= 0;
}

// Blocks run on different cores, whose own memory order may be weak.
inline void order_cpu_memory() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }

}  // namespace ptx
