problem: {rows: 128, cols: 16}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [rows], role: output}
kernel: {source: pooled_tanh.cu, entry: pooled_tanh, grid: 1, block: rows, args: [cols, x, y]}
verify:
  expect:
    y: tanh(x.sum(axis=1))
