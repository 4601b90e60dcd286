problem: {rows: 32, cols: 1000, eps: 1e-5, dtype: f32}
tensors:
  x: {dtype: "${problem.dtype}", extent: [rows, cols]}
  y: {dtype: "${problem.dtype}", extent: [rows, cols], role: output}
kernel:
  source: numerics.cu
  entry: rows<T>
  params: {how: 0, T: "'float' if dtype == 'f32' else '__half'"}
  defines: []
  grid: rows
  block: 32
  args: [how, cols, eps, x, y]
