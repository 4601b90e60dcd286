# fp8 inputs with 2 mantissa bits, bfloat16 output.
A: {dtype: e5m2}
B: {dtype: e5m2}
C: {dtype: bf16}
