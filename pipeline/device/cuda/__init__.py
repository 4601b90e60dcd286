"""A GPU, through the CUDA driver."""
