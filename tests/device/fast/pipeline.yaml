problem: {rows: 10}
tensors:
  x: {dtype: f32, extent: [rows, 64]}
  sums: {dtype: f32, extent: [64], role: output}
kernel:
  source: pipeline.cu
  entry: block_pipeline
  grid: 1
  block: 96
  args: [x, sums, rows]
verify:
  expect:
    sums: x.sum(axis=0)
