# Signed 8-bit inputs, 32-bit output.
A: {dtype: s8}
B: {dtype: s8}
C: {dtype: s32}
