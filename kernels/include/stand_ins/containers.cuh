// std::array and std::tuple, from libcu++.
#pragma once

#ifdef KERNELBED_HOST
#include <array>
#include <tuple>
#else
#include <cuda/std/array>
#include <cuda/std/tuple>
namespace std {
using namespace ::cuda::std;
}
#endif
