"""Convolution on the Hopper GEMM's kernel."""
