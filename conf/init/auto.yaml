# Normal data for floats, small integers for integers. A GEMM is also checked exactly on integers.
kind: auto
