# Double-precision complex throughout.
A: {dtype: cf64}
B: {dtype: cf64}
C: {dtype: cf64}
