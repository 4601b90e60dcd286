// Type traits, std::pair and std::swap, from libcu++.
#pragma once

#include <cuda/std/type_traits>
#include <cuda/std/utility>
namespace std {
using namespace ::cuda::std;
}
