# One GEMM for each of problem.groups runs of A's rows, in one launch.
builtin: gemm_grouped
params: {}  # tunables; those left out are chosen by rule
