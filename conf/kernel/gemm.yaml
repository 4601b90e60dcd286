# The best built-in for this device and problem.
builtin: gemm
params: {}  # tunables; those left out are chosen by rule
