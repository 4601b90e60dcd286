"""Operations on a device's tensors: fill, compare, references, timing and GEMM."""
