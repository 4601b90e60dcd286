"""The TMA + wgmma GEMM for Hopper."""
