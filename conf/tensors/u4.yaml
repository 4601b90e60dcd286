# Unsigned 4-bit inputs, 32-bit output.
A: {dtype: u4}
B: {dtype: u4}
C: {dtype: s32}
