# The references that the experiment gives; for a GEMM, the device's, and cuBLAS where it can.
enabled: true
references: null
