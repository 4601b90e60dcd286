# TMA and wgmma, for Hopper.
builtin: gemm_hopper
params: {}  # tunables; those left out are chosen by rule
