// conv2d_hopper: the Hopper GEMM's kernel, whose copies find a convolution's patches and filters where they lie.
#include "maps.cuh"
// The kernel's macros name the types above.
#include "../../gemm/hopper/gemm.cu"
