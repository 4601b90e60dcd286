# A GEMM is checked against a plain, independent kernel.
enabled: true
references: [device]
