// All that PyTorch's headers need of a library that is not installed beside a CPU build.
#pragma once

typedef enum { CUSOLVER_STATUS_SUCCESS } cusolverStatus_t;
