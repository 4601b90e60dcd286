// std::numeric_limits, from libcu++.
#pragma once

#ifdef KERNELBED_HOST
#include <limits>
#else
#include <cuda/std/limits>
namespace std {
using namespace ::cuda::std;
}
#endif
