# TensorFloat-32 inputs, single-precision output.
A: {dtype: tf32}
B: {dtype: tf32}
C: {dtype: f32}
