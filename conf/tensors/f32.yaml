# Single precision throughout.
A: {dtype: f32}
B: {dtype: f32}
C: {dtype: f32}
