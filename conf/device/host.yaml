# The same CUDA source, run on the CPU.
kind: host
