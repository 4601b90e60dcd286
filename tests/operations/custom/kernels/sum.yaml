problem: {n: 1000000, squares: false}
tensors:
  x: {dtype: f32, extent: [n]}
  total: {dtype: f32, extent: [1], role: output, init: {value: 0}}
kernel:
  {source: numerics.cu, entry: sum, params: {how: 0}, defines: [], grid: 1, block: 32, args: [how, squares, n, x, total]}
