// conv2d_tiled: the kernels of gemm_simt and gemm_multistage, whose operands are implicit here.
#include "../gemm/tiled/gemm.cu"
#include "../gemm/tiled/partial_sums.cu"
#include "implicit.cuh"
