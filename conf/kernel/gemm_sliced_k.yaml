# A threadblock GEMM that slices K among its warps.
builtin: gemm_sliced_k
params: {}  # tunables; those left out are chosen by rule
