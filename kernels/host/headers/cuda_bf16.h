#pragma once

#include "cuda_fp16.h"  // as NVIDIA's does

#define KB_HALF __nv_bfloat16
#define KB_PAIR __nv_bfloat162
#define KB_FORMAT kb::host::Format<8, 7>
#define KB_NAMED(before, after) before##bfloat16##after
#define KB_NAMED_TYPE(after) __nv_bfloat16##after
#ifdef __CUDA_NO_BFLOAT16_OPERATORS__
#define KB_HAS_OPERATORS 0
#else
#define KB_HAS_OPERATORS 1
#endif
#include "half_precision.h"

inline __nv_bfloat162 __bfloat162bfloat162(__nv_bfloat16 a) { return {a, a}; }

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
