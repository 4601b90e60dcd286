# Signed 4-bit inputs, 32-bit output.
A: {dtype: s4}
B: {dtype: s4}
C: {dtype: s32}
