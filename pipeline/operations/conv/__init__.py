"""Two-dimensional convolution, as a GEMM over implicit matrices."""
