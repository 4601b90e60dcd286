# cuBLAS itself, as the kernel under test.
builtin: cublas
