# A GEMM is checked against all three references.
enabled: true
references: [device, host, cublas]
