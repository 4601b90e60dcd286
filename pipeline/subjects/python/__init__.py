"""A Python function as a subject: Triton, PyTorch, CuPy, NumPy, or whatever those can call."""
