# A tiled GEMM without tensor cores.
builtin: gemm_simt
params: {}  # tunables; those left out are chosen by rule
