# A functor applied at every coordinate, on TensorRefs of different layouts. The launch shape is chosen for you.
problem: {rows: 100, cols: 257, gain: 1.5}

tensors:
  x: {dtype: f32, extent: [rows, cols], layout: column_major}
  bias: {dtype: f32, extent: [cols]}
  y: {dtype: bf16, extent: [rows, cols], stride: "round_up(cols, 8)", role: output}

kernel:
  source: ../../kernels/examples/functor.cu
  for_each: {functor: BiasRelu, over: y}
  args: [x, bias, gain, y]

verify:
  expect:
    y: maximum(gain * x + bias, 0)

timing:
  bytes: (4 + 2) * rows * cols
