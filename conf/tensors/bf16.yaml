# bfloat16 throughout.
A: {dtype: bf16}
B: {dtype: bf16}
C: {dtype: bf16}
