# A GEMM is checked against cuBLAS.
enabled: true
references: [cublas]
