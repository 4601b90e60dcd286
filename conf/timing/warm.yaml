# Operands stay in the L2 cache between samples.
enabled: true
mode: warm
