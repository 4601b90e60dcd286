"""CUDA kernels that the bed compiles and launches, and planning them from a config."""
