problem: {rows: 200, cols: 64, how: 0, bad_row: -1, error: 0}
tensors:
  x: {dtype: "${kernel.params.T}", extent: [rows, cols]}
  y: {dtype: "${kernel.params.T}", extent: [rows, cols], role: output}
  sums: {dtype: f32, extent: [rows], role: output}
kernel:
  source: rows.cu
  entry: rows<T>
  params: {T: float}
  grid: rows
  block: 32
  args: [how, bad_row, error, cols, x, y, sums]
verify: {function: "rows.py:centred", thorough: none}
timing: {enabled: false}
