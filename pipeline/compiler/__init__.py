"""From source to PTX and cubin: NVRTC, host code, signatures, the cache."""
