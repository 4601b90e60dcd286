// Shared by the Hopper and the tiled kernels.
#pragma once

namespace kb {

__device__ inline void prefetch_to_l2(const void* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

}  // namespace kb
