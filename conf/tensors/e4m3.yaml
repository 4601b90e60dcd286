# fp8 inputs with 3 mantissa bits, bfloat16 output.
A: {dtype: e4m3}
B: {dtype: e4m3}
C: {dtype: bf16}
