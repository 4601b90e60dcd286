"""kernelbed: a test bed for CUDA kernels."""

__version__ = "0.1.0"
