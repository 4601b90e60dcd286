// std::numeric_limits, from libcu++.
#pragma once

#include <cuda/std/limits>
namespace std {
using namespace ::cuda::std;
}
