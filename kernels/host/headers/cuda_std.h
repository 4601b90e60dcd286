// The parts of libcu++ that only repeat the C++ library.
#pragma once

#include <array>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

#include "../../include/stand_ins/c_library.cuh"

namespace cuda::std {
using namespace ::std;
}
