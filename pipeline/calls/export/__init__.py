"""One case as a CUDA file that needs only nvcc."""
