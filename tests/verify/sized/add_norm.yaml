problem: {rows: 200, cols: 64, error: 0}
tensors:
  a: {dtype: bf16, extent: [rows, cols]}
  b: {dtype: bf16, extent: [rows, cols]}
  total: {dtype: bf16, extent: [rows, cols], role: output}
  y: {dtype: f32, extent: [rows, cols], role: output}
kernel: {source: add_norm.cu, entry: add_norm, grid: rows, block: 1, args: [error, cols, a, b, total, y]}
verify:
  thorough: none
  expect:
    total: a + b
    y: (a + b - mean(a + b, axis=1)[:, None]) / std(a + b, axis=1)[:, None]
timing: {enabled: false}
