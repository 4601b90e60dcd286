# A fast-math intrinsic under the default tolerance, on data that would overflow a careless exp.
problem: {rows: 64, cols: 1000}

tensors:
  x: {dtype: f32, extent: [rows, cols], init: {kind: normal, mean: 90, stddev: 3}}
  y: {dtype: f32, extent: [rows, cols], role: output}

kernel:
  source: ../../kernels/examples/softmax.cu
  entry: softmax
  params: {threads: 128}
  defines: []
  block: threads
  grid: rows
  args: [x, y, cols]

verify:
  expect:
    y: exp(x) / exp(x).sum(axis=1, keepdims=True)  # in float64, where exp(100) is finite

timing:
  bytes: 2 * 4 * rows * cols
