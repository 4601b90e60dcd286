# One-bit inputs, 32-bit output; problem.operator chooses xor or and.
A: {dtype: b1}
B: {dtype: b1}
C: {dtype: s32}
