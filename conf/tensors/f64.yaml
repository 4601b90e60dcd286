# Double precision throughout.
A: {dtype: f64}
B: {dtype: f64}
C: {dtype: f64}
