# Single-precision complex throughout.
A: {dtype: cf32}
B: {dtype: cf32}
C: {dtype: cf32}
