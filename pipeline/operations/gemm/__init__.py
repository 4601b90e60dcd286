"""GEMM: the problem, the built-in kernels, references and cuBLAS."""
