// Type traits, std::pair and std::swap, from libcu++.
#pragma once

#ifdef KERNELBED_HOST
#include <type_traits>
#include <utility>
#else
#include <cuda/std/type_traits>
#include <cuda/std/utility>
namespace std {
using namespace ::cuda::std;
}
#endif
