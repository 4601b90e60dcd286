# A GEMM is checked against NumPy, with wide accumulation.
enabled: true
references: [host]
