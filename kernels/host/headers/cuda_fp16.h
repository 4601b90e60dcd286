#pragma once

#include "narrow_float.h"

#define KB_HALF __half
#define KB_PAIR __half2
#define KB_FORMAT kb::host::Format<5, 10>
#define KB_NAMED(before, after) before##half##after
#define KB_NAMED_TYPE(after) __half##after
#ifdef __CUDA_NO_HALF_OPERATORS__
#define KB_HAS_OPERATORS 0
#else
#define KB_HAS_OPERATORS 1
#endif
#include "half_precision.h"

inline __half2 __half2half2(__half a) { return {a, a}; }

typedef __half half, nv_half, __nv_half;
typedef __half2 half2, nv_half2, __nv_half2;
