# Half precision throughout.
A: {dtype: f16}
B: {dtype: f16}
C: {dtype: f16}
