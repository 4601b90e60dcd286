// The order in which TMA and wgmma keep the 16-byte pieces of each line in shared memory.
#pragma once

#include "../core/base.h"

namespace ptx {

// `span` is 32, 64 or 128 bytes, or 16 for no swizzle. The pattern follows the address, not the start of the box.
constexpr u32 swizzled(u32 address, u32 span) { return address ^ (address >> 3 & (span - 16)); }

}  // namespace ptx
