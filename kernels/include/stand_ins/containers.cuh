// std::array and std::tuple, from libcu++.
#pragma once

#include <cuda/std/array>
#include <cuda/std/tuple>
namespace std {
using namespace ::cuda::std;
}
