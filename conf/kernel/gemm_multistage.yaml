# A cp.async and mma.sync pipeline, for Ampere and later.
builtin: gemm_multistage
params: {}  # tunables; those left out are chosen by rule
