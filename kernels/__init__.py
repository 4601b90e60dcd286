"""CUDA sources and headers."""
