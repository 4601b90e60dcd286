// All that PyTorch's headers need of a library that is not installed beside a CPU build.
#pragma once

#include <cusolver_common.h>

typedef struct cusolverDnContext* cusolverDnHandle_t;
