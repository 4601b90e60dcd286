// The one type of <cuda.h> that kernels use.
#pragma once

typedef struct CUtensorMap_st {
  alignas(128) unsigned long long opaque[16];
} CUtensorMap;
