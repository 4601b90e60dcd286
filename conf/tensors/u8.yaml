# Unsigned 8-bit inputs, 32-bit output.
A: {dtype: u8}
B: {dtype: u8}
C: {dtype: s32}
