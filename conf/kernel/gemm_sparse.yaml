# 2:4 sparse A on sparse tensor cores.
builtin: gemm_sparse
params: {}  # tunables; those left out are chosen by rule
